from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file

from DLRegistrationLib import InputError
from DLRegistrationLib.catalogue import DEFAULT_MODELS, find_model, read_card, write_model
from DLRegistrationLib.geometry import Rigid
from DLRegistrationLib.networks.loading import read_network
from DLRegistrationLib.networks.swin import WindowLayer
from DLRegistrationLib.networks.voting import Votes


@pytest.mark.parametrize(("shifted", "reached"), [(False, [0, 1, 2, 3]), (True, [0, 1])])
def test_attention_stays_within_its_window_and_never_wraps_round(shifted, reached):
    torch.manual_seed(0)
    tokens = torch.randn(1, 3, 5, 10, 8, requires_grad=True)
    WindowLayer(8, 2, 4, shifted)(tokens)[0, 0, 0, 0].square().sum().backward()
    assert tokens.grad.abs().sum((0, 1, 2, 4)).nonzero().flatten().tolist() == reached


def test_padding_takes_no_part_in_attention():
    torch.manual_seed(0)
    layer, tokens = WindowLayer(8, 2, 4, shifted=False), torch.randn(1, 4, 4, 6, 8)
    torch.testing.assert_close(layer(tokens)[:, :, :, 4:], layer(tokens[:, :, :, 4:]))


def test_the_votes_of_a_region_give_its_shift_in_mm_and_its_turn_in_degrees():
    places = np.random.default_rng(0).uniform(-100, 100, (200, 3))
    upper = places[:, 2] > 0
    votes = np.where(upper[:, None], Rigid.about((0, 0, 0), (0.3, -0.2, 0.5), (1, 2, -3))(places) - places, 40)
    places, votes, ones = torch.tensor(places).float(), torch.tensor(votes).float()[None], torch.ones(1, 200)
    pose = Votes(places, votes, ones, ones, ones).pose(torch.tensor(upper))
    np.testing.assert_allclose(pose[0], (1, 2, -3, 0.3, -0.2, 0.5), atol=0.02)


def test_the_shipped_models_are_small_and_carry_whole_cards():
    paths = {kind: find_model(name) for kind, name in DEFAULT_MODELS.items()}
    assert sum(path.stat().st_size for path in paths.values()) < 20e6
    for kind, path in paths.items():
        card = read_card(path)
        assert card.kind == kind
        assert all(vars(card).values())
        assert {weights.dtype.name for weights in load_file(path).values()} == {"float16"}


def test_reading_a_network_leaves_the_callers_random_numbers_alone():
    before = torch.get_rng_state()
    read_network(find_model("lung"))
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path, card, weights: path.write_bytes(b"no model"), "damaged"),
        (lambda path, card, weights: save_file(weights, path), "not a DLRegistration model"),
        (lambda path, card, weights: write_model(path, replace(card, format_version=2), weights), "newer version"),
        (lambda path, card, weights: write_model(path, card, dict(list(weights.items())[1:])), "do not fit"),
        (lambda path, card, weights: write_model(path, card, {k: v * np.nan for k, v in weights.items()}), "finite"),
    ],
)
def test_a_bad_model_file_is_refused(tmp_path, write, message):
    shipped, path = find_model("lung"), tmp_path / "model.safetensors"
    write(path, read_card(shipped), load_file(shipped))
    with pytest.raises(InputError, match=message):
        read_network(path)
