"""What the loop asks of a lesson."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..cache import Entry
from ..made.randomness import Dice
from ..recipes import Recipe

Losses = dict[str, Tensor]  # named terms, whose sum is minimised
Turn = Callable[[list[Any]], Losses]  # of a batch of pairs


class Lesson(ABC):
    def __init__(self, recipe: Recipe, network: nn.Module, device: torch.device) -> None:
        self.recipe, self.network, self.device = recipe, network, device
        self.critics = nn.ModuleDict()

    @abstractmethod
    def sources(self, entries: list[Entry]) -> list[Any]:
        """What pairs are drawn from."""

    @abstractmethod
    def pair(self, sources: list[Any], dice: Dice) -> Any: ...

    @abstractmethod
    def losses(self, pairs: list[Any]) -> Losses:
        """The network's."""

    def pretraining(self) -> dict[str, Turn]:
        """The critics that are trained first and then frozen, by name."""
        return {}

    def adversaries(self) -> dict[str, Turn]:
        """The critics that take their turn after each step of the network, by name."""
        return {}

    def weighted(self, terms: dict[str, Callable[[], Tensor]]) -> Losses:
        """Those that the recipe wants."""
        return {name: weight * term() for name, term in terms.items() if (weight := self.recipe.weights[name])}


def mean_where(values: Tensor, weight: Tensor) -> Tensor:
    return (values * weight).sum() / weight.sum().clamp_min(1e-6)


def softened(error: Tensor, knee: float) -> Tensor:
    """Grows as a square root, so that the small errors of late passes count beside the large ones of the first."""
    return (error + knee).sqrt() - knee**0.5
