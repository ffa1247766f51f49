import json

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from scipy import ndimage

import DLRegistrationLib as dlr
from DLRegistrationLib.catalogue import find_model, read_card
from DLRegistrationLib.compute.image import Image
from DLRegistrationLib.geometry import Grid
from DLRegistrationLib.networks.loading import build_network, read_network
from DLRegistrationLib.registration.preprocessing import prepare
from Testing.support import DATA, errors_mm, images_of, needs_data
from training.cache import Patient, read_cache, write_cache
from training.gpu_run import gpu_run
from training.head_pairs import head_pair
from training.lessons import LESSONS
from training.lung_pairs import lung_pair
from training.patients import scan_paths
from training.randomness import Dice
from training.train import train

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def patients(head, chest):
    return [
        Patient("head", False, prepare(head.fixed, CPU).base, np.zeros(3)),
        Patient("chest", False, prepare(chest.fixed, CPU).base, None),
    ]


@pytest.fixture(scope="module")
def cache(patients, tmp_path_factory):
    path = tmp_path_factory.mktemp("cache") / "cache.npz"
    write_cache(patients, path)
    return path


def test_the_cache_keeps_densities_and_places(patients, cache):
    for written, read in zip(patients, read_cache(cache, CPU), strict=True):
        np.testing.assert_allclose(read.density.values, written.density.values, atol=0.0051)
        np.testing.assert_allclose(read.density.grid.corners_mm(), written.density.grid.corners_mm())
        np.testing.assert_equal(read.skull_base_mm, written.skull_base_mm)


def mismatch(fixed, moving, vectors_in_voxels):
    where = np.indices(fixed.shape) + vectors_in_voxels.numpy()[::-1]
    pulled = ndimage.map_coordinates(moving.numpy(), where, order=1)
    shared = pulled > 0.1
    return 1 - np.corrcoef(fixed.numpy()[shared], pulled[shared])[0, 1]


def test_the_vectors_of_made_pairs_run_from_fixed_to_moving(patients):
    dice, view, chest = Dice(0, CPU), Grid.centred((48, 48, 32), 5, 0), patients[1].density
    heads = [head_pair(patients[0].density, np.zeros(3), view, dice) for _ in range(8)]
    with_mask = Image(torch.stack([chest.values, 0 * chest.values]), chest.grid)
    for pairs in (
        [(pair.fixed, pair.moving, pair.fixed_to_moving_mm / 5) for pair in heads],
        [lung_pair(with_mask, 4, dice)[:3] for _ in range(8)],
    ):
        backward, still, forward, too_far = (
            np.mean([mismatch(fixed, moving, scale * vectors) for fixed, moving, vectors in pairs])
            for scale in (-1, 0, 1, 1.6)
        )
        assert forward < too_far
        assert forward < 0.6 * still < 0.6 * backward


@pytest.mark.parametrize("name", LESSONS)
def test_steps_on_one_batch_lower_its_loss_and_reach_every_weight(patients, name):
    torch.manual_seed(0)
    lesson = LESSONS[name](patients)
    network = build_network(lesson.card)
    optimiser, losses = torch.optim.AdamW(network.parameters(), 1e-3), []
    for _ in range(25):
        optimiser.zero_grad()
        loss = sum(lesson.losses(network, 1, Dice(1, CPU)).values())
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert losses[-1] < 0.7 * losses[0]
    assert all(weights.grad.any() for weights in network.parameters())


@pytest.mark.parametrize("name", LESSONS)
def test_pairs_are_made_on_the_device_of_the_scans(patients, name):
    lesson, network = LESSONS[name](patients), read_network(find_model(name))
    with torch.device("meta"):  # a tensor made without naming its device would land here, and fail
        losses = lesson.losses(network, 6, Dice(0, CPU))
    assert all(loss.isfinite() for loss in losses.values())


def test_a_model_trained_further_is_changed_recorded_and_usable(cache, head, tmp_path):
    path, shipped = tmp_path / "mine.safetensors", find_model("head-neck")
    train("head-neck", 1e-4, path, cache, start="head-neck", device="cpu")
    assert any((weights != load_file(shipped)[name]).any() for name, weights in load_file(path).items())
    assert read_card(path).training_command.startswith(read_card(shipped).training_command)
    assert errors_mm(dlr.register_rigid(*images_of(head), model=path), head).mean() < 0.2


def test_the_gpu_run_can_be_rehearsed_on_the_cpu(cache, tmp_path):
    assert gpu_run(tmp_path, 1e-4, cache, "cpu", batch_size=2)
    report = json.loads((tmp_path / "report.json").read_text())
    assert [figures["phantom_error_mm"] < 0.5 for figures in report.values()] == [True, True]


@needs_data
@pytest.mark.parametrize(("site", "trained", "held_back"), [("head-neck", 72, 10), ("chest", 5, 2)])
def test_held_back_patients_are_not_trained_on(site, trained, held_back):
    training, validation = (scan_paths(DATA, site, flag) for flag in (False, True))
    assert (len(training), len(validation)) == (trained, held_back)
    assert not training.keys() & validation.keys()
