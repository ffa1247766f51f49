"""Everything that decides a training run. A preset is a recipe, and a variant changes a few of its values."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from DLRegistrationLib import InputError


@dataclass(frozen=True)
class Recipe:
    lesson: str  # a key of LESSONS
    kind: str
    architecture: dict[str, Any]
    learning_rate: float
    batch_size: int = 1
    epochs: int = 0  # the budget, where the command gives none
    steps: int = 0
    splits: str = "fifths"
    annealed: bool = False  # AdamW with a warm-up, a linear decay and clipping, in place of plain Adam
    mixed_precision: bool | None = None  # None is on a GPU only
    weights: dict[str, float] = field(default_factory=dict)  # of the loss terms; zero leaves one out
    labels: list[int] = field(default_factory=list)
    critic_widths: list[int] = field(default_factory=list)
    autoencoder_steps: int = 0

    @property
    def finest_mm(self) -> float | None:
        """None is each scan's own pixel size."""
        voxel_mm = self.architecture.get("voxel_mm", 2.3)
        return min(voxel_mm) if isinstance(voxel_mm, list) else voxel_mm


PRESETS = {
    "head-neck": Recipe(
        "votes",
        "rigid",
        {"width": 32, "window": 4, "voxel_mm": 5.0, "view_size": [48, 48, 32]},
        learning_rate=1e-3,
        batch_size=4,
        steps=17_000,
        annealed=True,
    ),
    "lung": Recipe(
        "flow",
        "deformable",
        {"width": 24, "blocks": 3, "densest": 1.2},
        learning_rate=2e-3,
        batch_size=4,
        steps=19_000,
        annealed=True,
    ),
    "acswinnet": Recipe(
        "acswinnet",
        "rigid",
        {
            "network": "acswinnet",
            "width": 64,
            "window": 5,
            "dense": 256,
            "voxel_mm": [1, 1, 3],
            "view_size": [240, 240, 64],
        },
        learning_rate=1e-4,
        epochs=500,
        splits="140/10/40",
        weights={"perceptual": 1, "ssim": 0, "ncc": 0, "mi": 0, "dice": 1, "code": 0.1},
        labels=[1, 2, 3],
        critic_widths=[8, 16, 32, 64, 128, 256],
        autoencoder_steps=10_000,
    ),
    "cycle": Recipe(
        "cycle",
        "deformable",
        {"network": "cycle", "width": 16, "halvings": 3, "blocks": 6, "densest": 1.2, "voxel_mm": None},
        learning_rate=2e-4,
        epochs=3000,
        splits="folds",
        weights={"ncc": 1, "tukey": 1, "smoothness": 0.1, "adversarial": 0.01, "landmarks": 0.2, "cycle": 1},
        critic_widths=[8],
    ),
}

# For each preset that has variants: the values that each changes. None removes an argument of the network.
VARIANTS: dict[str, dict[str, dict[str, Any]]] = {
    "acswinnet": {
        "small": {
            "architecture": {"width": 16, "window": 4, "dense": 128, "voxel_mm": [6, 6, 6], "view_size": [40, 40, 32]},
            "critic_widths": [8, 16, 32, 64],
            "autoencoder_steps": 400,
        },
        **{name: {"architecture": {"network": name, "window": None}} for name in ("vtn", "convnet", "attention-reg")},
        "no-labels": {"weights": {"dice": 0, "code": 0}},
        "all-labels": {"labels": [1, 2, 3, 4, 5]},
        "dice-only": {"weights": {"code": 0}},
        "code-only": {"weights": {"dice": 0}},
        **{name: {"weights": {"perceptual": 0, name: 1}} for name in ("ssim", "ncc", "mi")},
    },
    "cycle": {
        "small": {"architecture": {"halvings": 2, "blocks": 2, "voxel_mm": 7.0}},
        "no-landmarks": {"weights": {"landmarks": 0}},
    },
}


def recipe_for(preset: str, variants: Sequence[str] = (), changes: Sequence[dict[str, Any]] = ()) -> Recipe:
    recipe, known = PRESETS[preset], VARIANTS.get(preset, {})
    if unknown := [name for name in variants if name not in known]:
        raise InputError(f"The preset {preset} has no variant {unknown[0]}. It has: {', '.join(known) or 'none'}.")
    for change in [*(values for name, values in known.items() if name in variants), *changes]:
        for name, value in change.items():
            if name not in vars(recipe):
                raise InputError(f"A recipe has no value {name}. It has: {', '.join(vars(recipe))}.")
            old = getattr(recipe, name)
            if name == "weights" and not set(value) <= set(old):
                raise InputError(f"The loss terms of {preset} are: {', '.join(old) or 'fixed'}.")
            if isinstance(old, dict):
                value = {key: new for key, new in (old | value).items() if new is not None or key not in value}
            recipe = replace(recipe, **{name: value})
    return recipe
