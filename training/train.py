"""Train a model. The same command resumes an interrupted run, and scales out under torchrun."""

import argparse
import json
import math
import shlex
import zlib
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from DLRegistrationLib import InputError
from DLRegistrationLib.catalogue import ModelCard, find_model, read_card
from DLRegistrationLib.compute.device import choose_device
from DLRegistrationLib.networks.loading import build_network, read_network
from DLRegistrationLib.options import DEVICES
from DLRegistrationLib.registration.preprocessing import DESCRIPTION

from .cache import CACHE, read_cache
from .loop import Budget, Run, processes, rank_and_count
from .recipes import PRESETS, VARIANTS, Recipe, recipe_for


def train(
    preset: str,
    out: Path,
    data: Path | None = None,
    variant: Sequence[str] = (),
    changes: Sequence[str] = (),
    steps: int = 0,
    minutes: float = 0,
    fold: int = 0,
    start: str | None = None,
    seed: int = 0,
    device: str = "auto",
) -> None:
    recipe = recipe_for(preset, variant, [_change(text) for text in changes])
    flags = {"--steps": steps, "--minutes": minutes and f"{minutes:g}", "--fold": fold, "--seed": seed}
    words = (
        [(flag, value) for flag, value in flags.items() if value]
        + [("--variant", v) for v in variant]
        + [("--set", c) for c in changes]
    )
    command = shlex.join(["python", "-m", "training.train", preset, *(str(word) for pair in words for word in pair)])
    earlier = find_model(start, recipe.kind) if start else None
    if earlier:
        architecture = read_card(earlier).architecture
        if architecture.get("network") != recipe.architecture.get("network"):
            raise InputError(f"The model '{start}' is not of the network that this preset trains.")
        recipe = replace(recipe, architecture=architecture)

    folder = out.with_name(f"{out.stem}.run")
    with processes(choose_device(device)[0]) as where:
        rank, count = rank_and_count()
        cache = data if data and data.suffix == ".npz" else folder / "cache.npz" if data else CACHE
        if rank == 0:
            listing = zlib.crc32(data.read_bytes()) if data and data.is_file() else None
            _claim(
                folder,
                out,
                {
                    "command": command,
                    "recipe": asdict(recipe),
                    "data": str(data and data.resolve()),
                    "listing": listing,
                    "start": start,
                },
                cache if cache.parent == folder else None,
            )
            if not cache.exists():
                _pack(data, recipe, fold, cache)
        if count > 1:
            torch.distributed.barrier()
        entries, credits = read_cache(cache)
        card = ModelCard(
            out.stem, recipe.kind, recipe.architecture, DESCRIPTION, credits.get(recipe.kind, ""), command, ""
        )
        torch.manual_seed(seed)
        if earlier:
            old = read_card(earlier)
            sources = "; then ".join(dict.fromkeys([old.training_data, card.training_data]))
            card = replace(
                card, training_data=sources, training_command=f"{old.training_command}, then with --start: {command}"
            )
        try:
            network = read_network(earlier) if earlier else build_network(card)
        except TypeError as error:
            raise InputError(f"The architecture does not fit the network: {error}.") from error
        epoch = sum(entry.split == "train" for entry in entries) / recipe.batch_size / count
        budget = (
            Budget(steps, minutes) if steps or minutes else Budget(recipe.steps or math.ceil(recipe.epochs * epoch))
        )
        Run(recipe, card, network.to(where), entries, seed, out, folder).train(budget)


def _change(text: str) -> dict[str, Any]:
    try:
        name, _, value = text.partition("=")
        outer, _, inner = name.partition(".")
        return {outer: {inner: json.loads(value)} if inner else json.loads(value)}
    except ValueError as error:
        raise InputError(f"'{text}' is not NAME=VALUE with a JSON value, such as weights.dice=0.5.") from error


def _claim(folder: Path, out: Path, settings: dict[str, Any], own_cache: Path | None) -> None:
    """A model or a checkpoint of another run is never overwritten."""
    record, text = folder / "settings.json", json.dumps(settings, indent=2)
    if record.exists() and record.read_text(encoding="utf-8") == text:
        return
    if out.exists() or (folder / "checkpoint.pt").exists():
        raise InputError(f"{out} or {folder} is from a run with other settings. Choose another --out, or delete both.")
    folder.mkdir(parents=True, exist_ok=True)
    if own_cache:
        own_cache.unlink(missing_ok=True)
    record.write_text(text, encoding="utf-8")


def _pack(data: Path | None, recipe: Recipe, fold: int, cache: Path) -> None:
    # These need SimpleITK, which a bare GPU host, given a cache, can do without.
    from .data.sources import read_cases
    from .data.splits import with_splits
    from .pack import pack_cases, pack_public

    if data is None:
        pack_public()
    else:
        source, cases = read_cases(data)
        pack_cases(source, with_splits(cases, recipe.splits, fold), recipe.kind, recipe.finest_mm, cache)


def main(arguments: Sequence[str] | None = None) -> None:
    variants = "; ".join(f"{preset}: {', '.join(names)}" for preset, names in VARIANTS.items())
    parser = argparse.ArgumentParser(prog="python -m training.train", description=__doc__)
    parser.add_argument("preset", choices=PRESETS)
    parser.add_argument("--out", type=Path, required=True, help="the model file; NAME.run beside it holds the rest")
    parser.add_argument(
        "--data", type=Path, help="a manifest, a DIR-Lab or Learn2Reg folder, or a cache; else public scans"
    )
    parser.add_argument("--variant", action="append", default=[], help=variants)
    parser.add_argument(
        "--set", dest="changes", action="append", default=[], metavar="NAME=VALUE", help="of the recipe"
    )
    parser.add_argument("--batch-size", dest="changes", action="append", type="batch_size={}".format, metavar="N")
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--steps", type=int, default=0)
    budget.add_argument("--minutes", type=float, default=0)
    parser.add_argument("--fold", type=int, default=0, help="of the cycle network's cross-validation, 0 to 19")
    parser.add_argument("--start", help="a shipped model's name or a model file to fine-tune")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", choices=DEVICES, default="auto")
    options = parser.parse_args(arguments)
    if min(options.steps, options.minutes, options.seed) < 0:
        parser.error("steps, minutes and the seed cannot be negative")
    try:
        train(**vars(options))
    except InputError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
