import numpy as np
import pytest
import torch

from DLRegistrationLib.geometry import Rigid
from DLRegistrationLib.registration.preprocessing import prepare, shrink
from Testing.support import ball_labels
from training.cache import Entry, stored, write_cache


@pytest.fixture(scope="session")
def entries(head, chest):
    skull, lungs = (shrink(prepare(pair.fixed, torch.device("cpu")).base, 3) for pair in (head, chest))
    made = stored(skull), np.zeros(3), ball_labels(skull.grid, Rigid())
    return [Entry("train", *made), Entry("train", stored(lungs)), Entry("validation", *made)]


@pytest.fixture(scope="session")
def cache(entries, tmp_path_factory):
    path = tmp_path_factory.mktemp("cache") / "cache.npz"
    write_cache(entries, {"rigid": "a phantom", "deformable": "a phantom"}, path)
    return path
