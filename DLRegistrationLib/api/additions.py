"""Structures and dose that the user names, or brings as volume files."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..geometry import Grid, Structure, Volume
from ..geometry.structure import depth_of
from ..io.limits import is_volume_file, name_of
from ..io.records import Dose, Records, with_unique_names
from ..io.volumes import LoadedVolume, Source, read_named
from ..options import BOX_MARGIN_MM

_MOST_LABELS = 100


def listed(structures: Any) -> list[Any]:
    return [structures] if isinstance(structures, str | os.PathLike | Structure) else list(structures or ())


def is_name(source: object) -> bool:
    return isinstance(source, str) and not is_volume_file(Path(source))


def structure_named(structures: Sequence[Structure], name: str) -> Structure:
    found = [one for one in structures if one.name.casefold() == name.strip().casefold()]
    if not found:
        there = (
            f"There are: {', '.join(dict.fromkeys(one.name for one in structures))}."
            if structures
            else "No structure set refers to the scan."
        )
        raise InputError(f"'{name}' is neither a mask file nor a structure of the scan. {there}")
    if not any(one.depth for one in found):
        raise InputError(f"The structure '{found[0].name}' is empty.")
    return next(one for one in found if one.depth)


def box_around(structure: Structure) -> Volume:
    """A mask that holds the edges around it too."""
    points_mm = structure.samples_mm(5000)
    low_mm, high_mm = points_mm.min(0), points_mm.max(0)
    box = Grid.centred(24, (high_mm - low_mm + 2 * BOX_MARGIN_MM) / 20, (low_mm + high_mm) / 2)
    return Volume(np.pad(np.ones((20, 20, 20), np.uint8), 2), box)


def with_additions(scan: LoadedVolume, structures: Sequence[Any], dose: Source | None) -> LoadedVolume:
    """If any structures are listed, only they and the points are kept. Names that the scan lacks are passed over."""
    if not structures and dose is None:
        return scan
    records = scan.records
    if structures:
        names = {one.strip().casefold() for one in structures if is_name(one)}
        kept = [one for one in records.structures if one.name.casefold() in names or len(one.points_mm)]
        brought = [one for source in structures if not is_name(source) for one in _masks(source, scan)]
        records = replace(records, structures=with_unique_names([*kept, *brought]))
    if dose is not None:
        values = read_named(dose, "The dose", 0)
        records = replace(records, doses=[Dose("Dose", Volume(values.voxels.astype(np.float32), values.grid))])
    return with_records(scan, records)


def with_records(scan: LoadedVolume, records: Records) -> LoadedVolume:
    return replace(scan, find_records=lambda: records)


def _masks(source: Any, scan: Volume) -> list[Structure]:
    """One for each label."""
    if isinstance(source, Structure):
        return [source]
    mask = read_named(source, "A structure", 0)
    name = name_of(Path(source)) if isinstance(source, str | os.PathLike) else "Structure"
    labels = np.unique(mask.voxels[mask.voxels != 0])
    if not 0 < len(labels) <= _MOST_LABELS or labels[0] < 0 or (labels != labels.round()).any():
        raise InputError(f"{name} is no mask. Give 0 outside, and a positive whole number for each structure.")
    found = [
        Structure(name + f" {label:g}" * (len(labels) > 1), depth_of(Volume(mask.voxels == label, mask.grid)))
        for label in labels
    ]
    if not all(scan.grid.holds(one.centre_mm) for one in found):
        raise InputError(f"{name} lies outside its scan.")
    return found
