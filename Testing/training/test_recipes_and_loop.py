import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import DLRegistrationLib as dlr
from DLRegistrationLib.catalogue import DEFAULT_MODELS, ModelCard, find_model, read_card
from DLRegistrationLib.networks.loading import build_network
from Testing.support import errors_mm, images_of
from training import loop
from training.board import Board
from training.data.public import CREDITS
from training.gpu_run import gpu_run
from training.lessons import LESSONS
from training.made.randomness import Dice
from training.recipes import PRESETS, VARIANTS, recipe_for
from training.train import main, train

ROOT = Path(__file__).resolve().parents[2]
CPU = torch.device("cpu")
QUICK = ["autoencoder_steps=2"]
EVERY = [(preset, []) for preset in DEFAULT_MODELS.values()]
EVERY += [(preset, ["small", variant]) for preset, variants in VARIANTS.items() for variant in variants]


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setattr(Board, "picture", lambda *_: None)


def untrained(recipe):
    torch.manual_seed(0)
    return build_network(ModelCard("", recipe.kind, recipe.architecture, "", "", "", ""))


def equal(a, b):
    return all(np.array_equal(weights, load_file(b)[name]) for name, weights in load_file(a).items())


@pytest.mark.parametrize(
    ("preset", "variants"), EVERY, ids=lambda value: value if isinstance(value, str) else "+".join(value)
)
def test_every_variant_trains_all_its_weights_on_its_own_terms(cache, tmp_path, capsys, no_pictures, preset, variants):
    recipe, out = recipe_for(preset, variants), tmp_path / "model.safetensors"
    train(preset, out, cache, variants, QUICK, steps=3, device="cpu")
    said = capsys.readouterr().out.splitlines()[-1]
    assert all((f" {term} " in said) == bool(weight) for term, weight in recipe.weights.items())
    trained = torch.load(tmp_path / "model.run/checkpoint.pt")["weights"]
    for name, weights in untrained(recipe).state_dict().items():
        assert not torch.equal(trained[f"network.{name}"], weights), name
    assert read_card(out).architecture == recipe.architecture


@pytest.mark.parametrize(("preset", "variants"), [EVERY[0], EVERY[1], ("acswinnet", ["small"]), ("cycle", ["small"])])
def test_steps_on_one_batch_lower_its_loss_and_all_tensors_name_their_device(entries, preset, variants):
    recipe = recipe_for(preset, variants)
    lesson = LESSONS[recipe.lesson](recipe, network := untrained(recipe), CPU)
    optimiser, values = torch.optim.AdamW(network.parameters(), 5e-4), []
    with torch.device("meta"):  # a tensor made without naming its device would land here, and fail
        sources = lesson.sources(entries)
        assert all(
            term.isfinite() for term in lesson.losses([lesson.pair(sources, Dice(n, CPU)) for n in range(4)]).values()
        )
    batch = [lesson.pair(sources, Dice(1, CPU))]
    for _ in range(30):
        optimiser.zero_grad()
        values.append(sum(lesson.losses(batch).values()))
        values[-1].backward()
        optimiser.step()
    assert values[-1] < 0.8 * values[0]


@pytest.mark.parametrize("preset", VARIANTS)
def test_a_papers_network_has_the_published_shape(preset):
    with torch.device("meta"):
        network = untrained(PRESETS[preset])
        views = torch.empty(2, 1, 64, 240, 240)
        assert network(*views).shape == ((1, 6) if preset == "acswinnet" else (1, 3, 64, 240, 240))


@pytest.mark.parametrize(("preset", "phantom"), [("acswinnet", "head"), ("cycle", "chest")])
def test_a_papers_model_logs_to_tensorboard_and_runs_in_the_product(request, cache, tmp_path, preset, phantom):
    out, pair, kind = tmp_path / "mine.safetensors", request.getfixturevalue(phantom), PRESETS[preset].kind
    train(preset, out, cache, ["small"], [*QUICK, "mixed_precision=true"], steps=2, device="cpu")
    tags = EventAccumulator(str(tmp_path / "mine.run")).Reload().Tags()
    assert tags["images"] == ["phantom/before and after"]
    assert {"network/validation", "scans/restoring"} <= set(tags["scalars"]) or "network/telling apart" in tags[
        "scalars"
    ]
    result = getattr(dlr, f"register_{kind}")(*images_of(pair), model=out)
    assert (result.model, result.verdict) == ("mine", "ok")
    assert errors_mm(result, pair).mean() < 0.5


@pytest.mark.parametrize("preset", VARIANTS)
def test_a_killed_run_resumes_to_the_same_weights(cache, tmp_path, monkeypatch, no_pictures, preset):
    def run(name, seed=0):
        train(preset, tmp_path / f"{name}.safetensors", cache, ["small"], QUICK, steps=4, seed=seed, device="cpu")
        return tmp_path / f"{name}.safetensors"

    whole, step, calls = run("whole"), loop.Run._step, []

    def dying(*arguments):
        calls.append(None)
        if len(calls) % 3 == 0:
            raise KeyboardInterrupt
        return step(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(loop, "REPORT_SECONDS", 1e-9)
        patch.setattr(loop.Run, "_step", dying)
        for _ in range(3):
            with pytest.raises(KeyboardInterrupt):
                run("killed")
    assert not equal(whole, tmp_path / "killed.safetensors")
    assert equal(whole, run("killed"))
    assert not equal(whole, run("another", seed=1))
    with pytest.raises(dlr.InputError, match="other settings"):
        run("whole", seed=1)


def test_two_processes_average_their_gradients(entries, cache, tmp_path):
    out, recipe = tmp_path / "model.safetensors", recipe_for("cycle", ["small"])
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    arguments = [
        "cycle",
        "--variant=small",
        "--batch-size=1",
        "--steps=1",
        f"--data={cache}",
        f"--out={out}",
        "--device=cpu",
    ]
    loopback = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    subprocess.run([*launch, "-m", "training.train", *arguments], cwd=ROOT, env=os.environ | loopback, check=True)
    assert "(2 pairs on cpu)" in read_card(out).training_command

    lesson = LESSONS["cycle"](recipe, network := untrained(recipe), CPU)
    sources = lesson.sources(entries)
    sum(
        lesson.losses([lesson.pair(sources, Dice((0, rank, 0, len("network")), CPU)) for rank in range(2)]).values()
    ).backward()
    state = torch.load(tmp_path / "model.run/checkpoint.pt")["network optimiser"]["state"]
    for weights, moments in zip(network.parameters(), state.values(), strict=True):
        assert (10 * moments["exp_avg"] - weights.grad).norm() < 0.01 * weights.grad.norm()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["lung", "--variant=small"], "no variant small"),
        (["cycle", "--set=rate=1"], "no value rate"),
        (["cycle", "--set=weights.dice=1"], "loss terms of cycle"),
        (["cycle", "--set=batch_size"], "NAME=VALUE"),
        (["cycle", "--set=architecture.depth=1"], "does not fit"),
        (["cycle", "--start=lung"], "not of the network"),
        (["cycle", "--start=head-neck"], "for rigid"),
    ],
)
def test_a_wrong_command_is_explained(cache, tmp_path, capsys, arguments, message):
    with pytest.raises(SystemExit, match="2"):
        main([*arguments, f"--data={cache}", f"--out={tmp_path}/model.safetensors"])
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(("kind", "name"), DEFAULT_MODELS.items())
def test_a_shipped_model_is_its_presets_and_saw_only_the_public_scans(kind, name):
    card = read_card(find_model(name))
    assert (card.architecture, card.training_data) == (PRESETS[name].architecture, CREDITS[kind])


def test_the_gpu_run_can_be_rehearsed_on_the_cpu(cache, tmp_path, no_pictures):
    assert gpu_run(tmp_path, 1e-4, cache, "cpu", batch_size=2)
    report = json.loads((tmp_path / "report.json").read_text())
    assert [figures["phantom_error_mm"] < 0.5 for figures in report.values()] == [True, True]
