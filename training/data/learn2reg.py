"""A Learn2Reg task of paired CTs: its dataset.json, and folders beside imagesTr with files of the same names."""

import json
from functools import partial
from pathlib import Path

import numpy as np

from DLRegistrationLib import InputError, read_volume

from .cases import Case, Landmarks, Scans


def learn2reg_cases(description: Path) -> list[Case]:
    """The task's validation pairs are the test set, since its own test set has no answers."""
    try:
        task = json.loads(description.read_text(encoding="utf-8-sig"))
        listed = {"": task["training_paired_images"], "test": task.get("registration_val", [])}
        splits = {(pair["fixed"], pair["moving"]): split for split, pairs in listed.items() for pair in pairs}
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{description} does not list a Learn2Reg task's training_paired_images.") from error
    return [
        Case(
            f"pair {number}",
            Path(names[0]).name.rsplit("_", 1)[0],
            partial(_read, [description.parent / n for n in names]),
            split,
        )
        for number, (names, split) in enumerate(splits.items(), 1)
    ]


def _beside(images: list[Path], kind: str, suffix: str) -> list[Path]:
    """Both scans' files of a kind, or none. The kind may be a pattern."""
    for folder in sorted(images[0].parents[1].glob(images[0].parent.name.replace("images", kind))):
        paths = [folder / image.name.replace(".nii.gz", suffix) for image in images]
        if all(path.exists() for path in paths):
            return paths
    return []


def _read(images: list[Path]) -> Scans:
    fixed, moving = scans = [read_volume(path) for path in images]

    def landmarks(kind: str) -> Landmarks | None:
        indices = [np.loadtxt(path, delimiter=",", ndmin=2) for path in _beside(images, kind, ".csv")]
        points_mm = [scan.grid.index_to_lps(each) for scan, each in zip(scans, indices, strict=False)]
        return Landmarks(points_mm[0], points_mm[1], [""] * len(points_mm[0])) if points_mm else None

    labels = [read_volume(path) for path in _beside(images, "labels", ".nii.gz")]
    fixed_labels, moving_labels = (labels[0], labels[1]) if labels else (None, None)
    manual, automatic = landmarks("landmarks"), landmarks("keypoints*")
    return Scans(fixed, moving, fixed_labels, moving_labels, manual or automatic, manual and automatic)
