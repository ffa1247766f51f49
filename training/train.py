"""Train a network on made pairs for a given time: python -m training.train head-neck --minutes 40 --out FILE"""

import argparse
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import torch

from DLRegistrationLib.catalogue import find_model, read_card, write_model
from DLRegistrationLib.compute.device import choose_device
from DLRegistrationLib.networks.loading import build_network, read_network
from DLRegistrationLib.options import DEVICES

from .cache import CACHE, read_cache
from .lessons import LESSONS
from .randomness import Dice

_REPORT_SECONDS = 60


def train(
    model: str,
    minutes: float,
    out: Path,
    cache: Path = CACHE,
    start: str | None = None,
    device: str = "auto",
    batch_size: int = 4,
    seed: int = 0,
) -> None:
    """The model file is rewritten every minute, so an interrupted run can go on from it with `start`."""
    where = choose_device(device)[0]
    torch.manual_seed(seed)
    lesson = LESSONS[model]([patient for patient in read_cache(cache, where) if not patient.held_back])
    command = f"python -m training.train {model} --minutes {minutes:g} --batch-size {batch_size} --seed {seed}"
    card, earlier = lesson.card, ""
    if start:
        path = find_model(start, card.kind)
        card, network = replace(read_card(path), measured_error=""), read_network(path)
        earlier = f"{card.training_command}, then with --start: "
    else:
        network = build_network(card)
    network.to(where)
    optimiser = torch.optim.AdamW(network.parameters(), fused=True)
    dice, began, steps, done = Dice(seed, where), time.monotonic(), 0, 0.0
    while done < 1:
        totals: Counter[str] = Counter()
        first_step, report_at = steps, time.monotonic() + _REPORT_SECONDS
        while done < 1 and time.monotonic() < report_at:
            optimiser.param_groups[0]["lr"] = lesson.learning_rate * min(0.01 + 25 * done, 1 - done)
            losses = lesson.losses(network, batch_size, dice)
            optimiser.zero_grad()
            torch.stack(list(losses.values())).sum().backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
            totals.update({name: loss.detach() for name, loss in losses.items()})
            steps, done = steps + 1, (time.monotonic() - began) / 60 / minutes
        means = ", ".join(f"{name} {total / (steps - first_step):.4f}" for name, total in totals.items())
        print(f"{min(done, 1):4.0%} {steps * batch_size} pairs: {means}", flush=True)
        record = f"{earlier}{command} ({steps * batch_size} pairs on {where.type})"
        weights = {name: values.cpu().numpy() for name, values in network.state_dict().items()}
        write_model(out, replace(card, training_command=record), weights)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=LESSONS)
    parser.add_argument("--minutes", type=float, required=True)
    parser.add_argument("--out", type=Path, required=True, help="the model file to write")
    parser.add_argument("--cache", type=Path, default=CACHE)
    parser.add_argument("--start", help="a shipped model's name or a model file to go on from")
    parser.add_argument("--device", choices=DEVICES, default="auto")
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    train(**vars(parser.parse_args()))
