"""The training loop of every recipe. It needs only torch, numpy, scipy and safetensors."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from torch import distributed, nn

from DLRegistrationLib import InputError
from DLRegistrationLib.catalogue import ModelCard, write_model

from .board import Board
from .cache import Entry
from .lessons import LESSONS
from .lessons.lesson import Losses, Turn
from .made.randomness import Dice
from .recipes import Recipe

REPORT_SECONDS = 60.0
_VALIDATION_BATCHES = 8


@dataclass(frozen=True)
class Budget:
    """Of the network's own training: steps, which repeat exactly, or else minutes."""

    steps: int = 0
    minutes: float = 0

    def share(self, steps: int, seconds: float) -> float:
        return steps / self.steps if self.steps else seconds / 60 / self.minutes


@contextmanager
def processes(device: torch.device) -> Iterator[torch.device]:
    """Join the other processes under torchrun, and give this one's device."""
    if "RANK" not in os.environ:
        yield device
        return
    if device.type == "cuda":
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(hours=12))  # packing
    try:
        yield device
        distributed.barrier()  # a process that exits straight after an exchange can abort in gloo's threads
    finally:
        distributed.destroy_process_group()


def rank_and_count() -> tuple[int, int]:
    return (distributed.get_rank(), distributed.get_world_size()) if distributed.is_initialized() else (0, 1)


class Run:
    """The model goes to `out`, and a checkpoint and TensorBoard's logs to `folder`, once a minute and at the end."""

    def __init__(
        self,
        recipe: Recipe,
        card: ModelCard,
        network: nn.Module,
        entries: list[Entry],
        seed: int,
        out: Path,
        folder: Path,
    ) -> None:
        self._recipe, self._card, self._seed, self._out, self._checkpoint = (
            recipe,
            card,
            seed,
            out,
            folder / "checkpoint.pt",
        )
        self._device, (self._rank, self._count) = next(network.parameters()).device, rank_and_count()
        self._lesson = lesson = LESSONS[recipe.lesson](recipe, network, self._device)
        self._train, self._validation = (
            lesson.sources([e for e in entries if e.split == s]) for s in ("train", "validation")
        )
        if not self._train:
            raise InputError(f"None of the training patients suits {recipe.kind} registration.")
        self._modules = nn.ModuleDict({"network": network, **lesson.critics}).to(self._device)
        optimiser = torch.optim.AdamW if recipe.annealed else torch.optim.Adam
        self._optimisers = {
            name: optimiser(module.parameters(), recipe.learning_rate, fused=True)
            for name, module in self._modules.items()
        }
        self._scaler = self._mix_precision()
        self._progress: dict[str, tuple[int, float]] = {}  # steps and seconds of each stage
        self._board = Board(folder) if self._rank == 0 else None
        if self._checkpoint.exists():
            saved = torch.load(self._checkpoint, self._device, weights_only=True)
            for name, part in self._parts().items():
                part.load_state_dict(saved[name])
            self._progress = saved["progress"]

    def train(self, budget: Budget) -> None:
        for name, turn in self._lesson.pretraining().items():
            self._stage({name: turn}, Budget(self._recipe.autoencoder_steps))
        self._stage({"network": self._lesson.losses, **self._lesson.adversaries()}, budget)

    def _parts(self) -> dict[str, Any]:
        optimisers = {f"{name} optimiser": optimiser for name, optimiser in self._optimisers.items()}
        return {"weights": self._modules, "scaler": self._scaler, **optimisers}

    def _mix_precision(self) -> torch.amp.GradScaler:
        """Within the networks only: positions need float32."""
        kind, wanted = self._device.type, self._recipe.mixed_precision
        wanted = kind == "cuda" if wanted is None else wanted
        dtype = torch.float16 if kind == "cuda" and not torch.cuda.is_bf16_supported(False) else torch.bfloat16
        for name, module in self._modules.named_modules():
            if wanted and (name in self._modules or name.endswith(".encoder")):
                module.forward = torch.autocast(kind, dtype)(module.forward)
        return torch.amp.GradScaler(kind, enabled=wanted and dtype == torch.float16)

    def _stage(self, turns: dict[str, Turn], budget: Budget) -> None:
        stage = next(iter(turns))
        steps, seconds = self._progress.get(stage, (0, 0.0))
        while budget.share(steps, seconds) < 1:
            totals: Counter[str] = Counter()
            first_step, began, report_at = steps, time.monotonic() - seconds, seconds + REPORT_SECONDS
            while (done := budget.share(steps, seconds)) < 1 and seconds < report_at:
                # Each step has a seed of its own, so a resumed run meets the same pairs.
                batch = self._batch(self._train, self._seed, self._rank, steps, len(stage))
                for name, turn in turns.items():
                    losses = self._step(name, turn, batch, done)
                    totals.update({term: loss.detach() for term, loss in losses.items()})
                self._scaler.update()
                steps, seconds = steps + 1, self._agreed(time.monotonic() - began)
            self._progress[stage] = steps, seconds
            if self._board:
                means = {term: float(total) / (steps - first_step) for term, total in totals.items()}
                self._report(stage, turns[stage], min(done, 1), means)

    def _batch(self, sources: list[Any], *seed: int) -> list[Any]:
        dice = Dice(seed, self._device)
        return [self._lesson.pair(sources, dice) for _ in range(self._recipe.batch_size)]

    def _step(self, name: str, turn: Turn, batch: list[Any], done: float) -> Losses:
        for other, module in self._modules.items():
            module.requires_grad_(other == name)
        optimiser, parameters = self._optimisers[name], list(self._modules[name].parameters())
        optimiser.zero_grad()
        losses = turn(batch)
        self._scaler.scale(torch.stack(list(losses.values())).sum()).backward()
        if self._count > 1:
            gradients = [weights.grad for weights in parameters if weights.grad is not None]
            distributed.all_reduce(flat := torch.cat([gradient.flatten() for gradient in gradients]))
            for gradient, total in zip(gradients, flat.split([g.numel() for g in gradients]), strict=True):
                gradient.copy_(total.view(gradient.shape) / self._count)
        if self._recipe.annealed:
            optimiser.param_groups[0]["lr"] = self._recipe.learning_rate * min(0.01 + 25 * done, 1 - done)
            self._scaler.unscale_(optimiser)
            nn.utils.clip_grad_norm_(parameters, 1.0)
        self._scaler.step(optimiser)
        return losses

    def _agreed(self, seconds: float) -> float:
        """The first process's clock, so that all stop at the same step."""
        if self._count == 1:
            return seconds
        distributed.broadcast(clock := torch.tensor(seconds, device=self._device), 0)
        return float(clock)

    def _report(self, stage: str, turn: Turn, done: float, means: dict[str, float]) -> None:
        assert self._board
        if not all(weights.isfinite().all() for weights in self._modules.parameters()):
            raise InputError(
                "Training has diverged; the last good model is kept. Start again with a lower learning_rate."
            )
        steps, network = self._progress[stage][0], self._lesson.network
        if self._validation:
            with torch.no_grad():
                totals = [sum(turn(self._batch(self._validation, n)).values()) for n in range(_VALIDATION_BATCHES)]
            means["validation"] = float(sum(totals)) / len(totals)
        print(
            f"{stage} {done:4.0%}, step {steps}:",
            ", ".join(f"{term} {mean:.4f}" for term, mean in means.items()),
            flush=True,
        )
        self._board.curves(stage, steps, means)
        if stage == "network":
            self._board.picture(self._recipe.kind, network, steps)
            pairs = steps * self._recipe.batch_size * self._count
            record = f"{self._card.training_command} ({pairs} pairs on {self._device.type})"
            weights = {name: values.cpu().numpy() for name, values in network.state_dict().items()}
            write_model(
                unfinished := self._checkpoint.with_name("model.unfinished"),
                replace(self._card, training_command=record),
                weights,
            )
            unfinished.replace(self._out)
        state = {name: part.state_dict() for name, part in self._parts().items()}
        torch.save(state | {"progress": self._progress}, unfinished := self._checkpoint.with_suffix(".unfinished"))
        unfinished.replace(self._checkpoint)
