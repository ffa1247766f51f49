"""Nine minutes on a GPU: compare it with the CPU, train both shipped models further, and time inference.

Needs only torch, numpy, scipy, safetensors and the training cache: python -m training.gpu_run --out FOLDER
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import torch

from DLRegistrationLib.catalogue import DEFAULT_MODELS, find_model
from DLRegistrationLib.compute.device import choose_device
from DLRegistrationLib.networks.loading import shared_network
from DLRegistrationLib.phantoms import PhantomPair

from .board import REGISTER, phantom
from .cache import CACHE
from .train import train

_MOST_DIFFERENCE_MM = 0.05


def _register(kind: str, pair: PhantomPair, model: Path, device: torch.device) -> tuple[np.ndarray, float]:
    """Where the phantom's points go, and the seconds that took."""
    network, began = shared_network(model, device), time.perf_counter()
    outcome = REGISTER[kind](pair.fixed, pair.moving, network)
    return outcome.fixed_to_moving(pair.fixed_points_mm), time.perf_counter() - began


def gpu_run(out: Path, minutes: float, cache: Path, device: str, batch_size: int) -> bool:
    """Whether the device agrees with the CPU. The models and report.json go to `out`."""
    where, pairs = choose_device(device)[0], {kind: phantom(kind) for kind in DEFAULT_MODELS}
    report: dict[str, dict[str, float]] = {kind: {} for kind in pairs}

    def note(kind: str, **figures: float) -> None:
        report[kind] |= figures
        print(kind, figures, flush=True)
        out.mkdir(parents=True, exist_ok=True)
        (out / "report.json").write_text(json.dumps(report, indent=2))

    for kind, pair in pairs.items():
        model = find_model(DEFAULT_MODELS[kind])
        on_cpu, on_device = (_register(kind, pair, model, d)[0] for d in (torch.device("cpu"), where))
        note(kind, difference_from_cpu_mm=float(np.linalg.norm(on_cpu - on_device, axis=1).mean()))
    for kind, pair in pairs.items():
        name = DEFAULT_MODELS[kind]
        model = out / f"{name}.safetensors"
        # A new seed, or the run would repeat the pairs that the model has already seen.
        train(
            name,
            model,
            cache,
            changes=[f"batch_size={batch_size}"],
            minutes=minutes / 2,
            start=name,
            seed=int(time.time()),
            device=device,
        )
        runs = [_register(kind, pair, model, where) for _ in range(3)]
        error_mm = float(np.linalg.norm(runs[0][0] - pair.moving_points_mm, axis=1).mean())
        note(kind, phantom_error_mm=error_mm, seconds=min(seconds for _, seconds in runs))
    return all(figures["difference_from_cpu_mm"] <= _MOST_DIFFERENCE_MM for figures in report.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=8, help="of training, for both models together")
    parser.add_argument("--cache", type=Path, default=CACHE)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda", help="cpu rehearses the run")
    parser.add_argument("--batch-size", type=int, default=8)
    if not gpu_run(**vars(parser.parse_args())):
        raise SystemExit(f"The device's results differ from the CPU's by over {_MOST_DIFFERENCE_MM} mm.")
