"""Each loss has a value that can be worked out by hand, and a gradient that pulls towards alignment."""

import math

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from scipy import ndimage

from DLRegistrationLib.geometry import Grid, Volume
from DLRegistrationLib.io.volumes import image_of
from training import losses
from training.critics import Autoencoder, Discriminator
from training.lessons.acswinnet import through_pose
from training.lessons.cycle import pulled

VIEW = Grid.centred((24, 20, 16), (2, 3, 4), 0)


def texture(seed):
    smooth = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=VIEW.shape), 2)
    return torch.tensor(1 + 0.3 * smooth / smooth.std()).float()


def test_known_values_of_the_image_losses():
    a, ramp = texture(0), 0.15 * torch.arange(24.0).expand(16, 20, 24)
    assert losses.ncc_loss(a, 3 * a + 1) == pytest.approx(0, abs=0.01)
    assert losses.ncc_loss(a, -a) == pytest.approx(2, abs=0.01)
    assert losses.ssim_loss(a * 0 + 0.5, a * 0 + 1) == pytest.approx(1 - 1.0004 / 1.2504, abs=1e-4)
    halves, others = (ramp > 1.7).float() + 0.5, (torch.arange(20) < 10).float()[:, None].expand(16, 20, 24)
    assert losses.mi_loss(halves, 2 - halves) == pytest.approx(-math.log(2), abs=1e-3)
    assert losses.mi_loss(halves, others) == pytest.approx(0, abs=1e-3)
    assert losses.tukey_gradient_loss(a + ramp, a + 5) == pytest.approx((1 - 0.75**3) / 3, abs=1e-4)
    assert losses.tukey_gradient_loss(a + 50 * ramp, a) == pytest.approx(1 / 3, abs=1e-4)
    assert losses.perceptual_loss([a] * 4, [a + 1, a - 2, a + 4, a + 99]) == pytest.approx(1 + 1 + 2)
    assert losses.cycle_loss(a, a - 0.25) == pytest.approx(0.25)


def test_ssim_is_wangs_formula_in_each_window():
    a, b = texture(0).double().numpy(), (texture(0) + 0.5 * texture(1)).double().numpy()
    x, y = a[2:9, 3:10, 4:11].ravel(), b[2:9, 3:10, 4:11].ravel()
    (var_x, both), (_, var_y) = np.cov(x, y, bias=True)
    expected = (2 * x.mean() * y.mean() + 4e-4) * (2 * both + 36e-4)
    expected /= (x.mean() ** 2 + y.mean() ** 2 + 4e-4) * (var_x + var_y + 36e-4)
    assert losses.ssim_map(torch.tensor(a), torch.tensor(b), 2)[2, 3, 4] == pytest.approx(expected)


def test_known_values_of_the_other_losses():
    a, b = torch.zeros(2, 3, 4, 4, 4)
    a[0, :2], b[0, 1:3], a[1], b[1] = 1, 1, 1, 1  # half shared, wholly shared, and absent
    assert losses.dice_loss(a, b) == pytest.approx(0.5 / 3)
    assert losses.code_loss(torch.tensor([1.0, 2]), torch.tensor([4.0, 6])) == pytest.approx(12.5)
    assert losses.adversarial_loss(torch.tensor([math.log(3)]), True) == pytest.approx(-math.log(0.75))
    assert losses.adversarial_loss(torch.tensor([math.log(3)]), False) == pytest.approx(-math.log(0.25))
    field = torch.zeros(3, 5, 6, 7)
    field[0], field[2] = 0.2 * torch.arange(7), -0.1 * torch.arange(6)[:, None]
    assert losses.smoothness_loss(field + 9) == pytest.approx(0.3, abs=1e-5)
    source = torch.tensor([[2.5, 4, 1]])
    assert losses.landmark_loss(field, source, source + torch.tensor([0.5 + 3, 4, -0.4])) == pytest.approx(5)


def encoded(channels):
    torch.manual_seed(0)
    encoder = Autoencoder(channels, [4, 8, 8], VIEW.size.tolist(), skips=True).encoder
    return lambda scan: encoder(scan[None, None])


PULLS = {
    "ssim": losses.ssim_loss,
    "ncc": losses.ncc_loss,
    "mi": losses.mi_loss,
    "tukey": losses.tukey_gradient_loss,
    "cycle": losses.cycle_loss,
    "dice": lambda a, b: losses.dice_loss(*((40 * (scan - 1.1)).sigmoid()[None] for scan in (a, b))),
    "perceptual": lambda a, b: losses.perceptual_loss(encoded(1)(a)[0], encoded(1)(b)[0]),
    "code": lambda a, b: losses.code_loss(encoded(1)(a)[1], encoded(1)(b)[1]),
}


@pytest.mark.parametrize("name", PULLS)
@pytest.mark.parametrize("axis", range(6))
@pytest.mark.parametrize("error", [-1.5, 1.5])
def test_the_gradient_points_to_the_true_pose(name, axis, error):
    window = torch.tensor(ndimage.gaussian_filter(np.pad(np.ones((8, 12, 16)), 4), 1)).float()
    moving, truth = texture(0) * window, torch.tensor([1.0, -1, 1, 2, -1, 1])
    pose = (truth + error * torch.eye(6)[axis]).requires_grad_()
    PULLS[name](through_pose(moving, VIEW, truth), through_pose(moving, VIEW, pose)).backward()
    assert pose.grad[axis] * error > 0


def test_the_fields_own_losses_pull_towards_smoothness_and_the_landmark():
    field = torch.zeros(3, 5, 6, 7)
    field[1, 2, 3, 4] = 1
    assert torch.autograd.functional.jacobian(losses.smoothness_loss, field)[1, 2, 3, 4] > 0
    source, target = torch.tensor([[4.0, 3, 2]]), torch.tensor([[4.0, 9, 2]])
    slope = torch.autograd.functional.jacobian(lambda vectors: losses.landmark_loss(vectors, source, target), field)
    np.testing.assert_allclose(slope[:, 2, 3, 4], [0, -1, 0], atol=1e-5)


def test_a_discriminator_learns_what_is_real_and_pulls_a_fake_that_way():
    torch.manual_seed(0)
    critic, real = Discriminator(4), texture(0)[None]
    fake, optimiser = (real - 0.5).requires_grad_(), torch.optim.Adam(critic.parameters(), 3e-3)
    for _ in range(40):
        optimiser.zero_grad()
        (losses.adversarial_loss(critic(real), True) + losses.adversarial_loss(critic(fake), False)).backward()
        optimiser.step()
    assert critic(real).mean() > 0 > critic(fake).mean()
    assert torch.autograd.grad(losses.adversarial_loss(critic(fake), True), fake)[0].sum() < 0


def test_a_pose_turns_an_oblong_view_in_millimetres_as_simpleitk_does():
    moving, pose = texture(0), [2.0, -3, 1, 6, -9, 12]
    turn = sitk.VersorRigid3DTransform()
    turn.SetRotation(pose[3:], math.radians(np.linalg.norm(pose[3:])))
    turn.SetTranslation(pose[:3])
    expected = sitk.GetArrayFromImage(sitk.Resample(image_of(Volume(moving.numpy(), VIEW)), turn))
    inner = np.s_[5:-5, 6:-6, 8:-8]
    np.testing.assert_allclose(through_pose(moving, VIEW, torch.tensor(pose))[inner], expected[inner], atol=1e-4)


def test_a_field_in_voxels_pulls_along_i_j_k():
    moving, vectors = texture(0), torch.tensor([1.0, 2, 3]).view(3, 1, 1, 1).expand(3, *VIEW.shape)
    np.testing.assert_allclose(pulled(moving, vectors.contiguous())[:-3, :-2, :-1], moving[3:, 2:, 1:], atol=1e-5)
