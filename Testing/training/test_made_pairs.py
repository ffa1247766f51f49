import numpy as np
import pytest
import torch
from scipy import ndimage

from DLRegistrationLib.compute.image import Image
from DLRegistrationLib.geometry import Grid, Rigid
from Testing.support import DATA, needs_data
from training.cache import density_of, one_hot, read_cache
from training.data.public import scan_paths
from training.made.breathing import Chest
from training.made.head_pairs import head_pair
from training.made.lung_pairs import lung_pair
from training.made.randomness import Dice

CPU = torch.device("cpu")


def test_the_cache_keeps_scans_labels_and_places(entries, cache):
    found, credits = read_cache(cache)
    assert credits == {"rigid": "a phantom", "deformable": "a phantom"}
    for written, read in zip(entries, found, strict=True):
        np.testing.assert_array_equal(read.fixed.voxels, written.fixed.voxels)
        np.testing.assert_allclose(read.fixed.grid.corners_mm(), written.fixed.grid.corners_mm())
        np.testing.assert_equal(read.skull_base_mm, written.skull_base_mm)
        assert (read.split, read.fixed_labels is None, read.moving) == (written.split, not written.fixed_labels, None)


def mismatch(fixed, moving, vectors_in_voxels):
    where = np.indices(fixed.shape) + vectors_in_voxels.numpy()[::-1]
    pulled = ndimage.map_coordinates(moving.numpy(), where, order=1)
    shared = pulled > 0.1
    return 1 - np.corrcoef(fixed.numpy()[shared], pulled[shared])[0, 1]


def test_the_vectors_of_made_pairs_run_from_fixed_to_moving(entries):
    dice, view = Dice(0, CPU), Grid.centred((48, 48, 32), 5, 0)
    head, chest = (density_of(entry.fixed, CPU) for entry in entries[:2])
    heads = [head_pair(head, np.zeros(3), view, dice) for _ in range(8)]
    with_mask, body = Image(torch.stack([chest.values, 0 * chest.values]), chest.grid), Chest.of(chest)
    breath = body.breath(chest.grid, 15, dice)
    for pairs in (
        [(pair.fixed, pair.moving, pair.fixed_to_moving_mm / 5) for pair in heads],
        [lung_pair(with_mask, 4, dice)[:3] for _ in range(8)],
        [(breath.density, body.image.values[0], breath.field.values / 3)],
    ):
        backward, still, forward, too_far = (
            np.mean([mismatch(fixed, moving, scale * vectors) for fixed, moving, vectors in pairs])
            for scale in (-1, 0, 1, 1.6)
        )
        assert forward < too_far
        assert forward < 0.6 * still < 0.6 * backward


def test_the_labels_of_a_made_pair_move_with_its_anatomy(entries):
    view, setup = Grid.centred((48, 48, 32), 5, 0), Rigid.about((0, 0, 0), (3, -2, 1), (9, -6, 4))
    labels = one_hot(entries[0].fixed_labels, [3], CPU)
    pair = head_pair(density_of(entries[0].fixed, CPU), np.zeros(3), view, Dice(0, CPU), setup=setup, labels=labels)
    fixed_mm, moving_mm = (np.average(view.points_mm().reshape(-1, 3), 0, m.numpy().ravel()) for m in pair.labels)
    np.testing.assert_allclose(moving_mm, setup(fixed_mm), atol=0.3)


@needs_data
@pytest.mark.parametrize(("site", "trained", "held_back"), [("head-neck", 72, 10), ("chest", 5, 2)])
def test_held_back_patients_are_not_trained_on(site, trained, held_back):
    training, validation = (scan_paths(DATA, site, flag) for flag in (False, True))
    assert (len(training), len(validation)) == (trained, held_back)
    assert not training.keys() & validation.keys()
