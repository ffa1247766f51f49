"""Matches that were made elsewhere: to start from, and to compare with."""

from pathlib import Path
from typing import Any

import numpy as np

from ..clinic.tissue import shared_tissue_mm
from ..errors import InputError
from ..geometry import Field, Rigid, Volume
from ..io.records import StoredMatch, is_identity
from ..io.volumes import LoadedVolume, open_export, path_of
from ..results.registration import inverse_of
from .inputs import PathLike

Start = PathLike | Rigid | Field


def linking(matches: list[StoredMatch], fixed: LoadedVolume, moving: LoadedVolume) -> list[Rigid | Field]:
    """The fixed-to-moving transforms of the REG objects that link two scans."""
    found: list[Rigid | Field] = []
    for match in matches:
        match fixed.identity and moving.identity and match.ends(fixed.identity, moving.identity):
            case (Rigid() as to_fixed, to_moving) if is_identity(to_fixed):
                found.append(to_moving)
            case (Field() as to_fixed, Rigid() as to_moving) if is_identity(to_moving):
                found.append(inverse_of(to_fixed, fixed.grid))
    return found


def exported_with(fixed: LoadedVolume, moving: LoadedVolume) -> list[Rigid | Field]:
    """Those that lie in either scan's export, the oldest first, less our own."""
    matches = {match.uid: match for scan in (fixed, moving) for match in scan.find_matches() if not match.is_ours}
    return linking(sorted(matches.values(), key=lambda match: match.when), fixed, moving)


def read_matches(path: Path) -> list[StoredMatch]:
    notes: list[str] = []
    if matches := open_export(path).matches(notes):
        return matches
    raise InputError(" ".join([f"{path} holds no DICOM registration that can be used.", *notes]))


def read_start(start: Start, fixed: LoadedVolume, moving: LoadedVolume) -> Rigid | Field:
    if isinstance(start, Rigid | Field):
        return start
    path = path_of(start, "The start")
    matches = read_matches(path)
    if not (fixed.identity and moving.identity):
        raise InputError("A REG says which way it runs by naming DICOM images, so both scans must be DICOM.")
    found = linking(matches, fixed, moving)
    if not found:
        raise InputError(f"{path} does not link these two scans: it refers to other images.")
    if len(found) > 1:
        raise InputError(f"{path} holds {len(found)} registrations of these scans. Give the file of one.")
    return found[0]


def as_rigid(transform: Rigid | Field, fixed: Volume, moving: Volume) -> Rigid:
    if isinstance(transform, Rigid):
        return transform
    points_mm = shared_tissue_mm(fixed, moving, transform)
    return Rigid.fitted(points_mm, transform(points_mm), np.ones(len(points_mm)))


def compared(ours: Rigid | Field, theirs: Rigid | Field, points_mm: np.ndarray) -> dict[str, Any]:
    apart_mm = np.linalg.norm(ours(points_mm) - theirs(points_mm), axis=1)
    found = {"mean_mm": apart_mm.mean(), "largest_mm": apart_mm.max()}
    if isinstance(ours, Rigid) and isinstance(theirs, Rigid):
        found["angle_deg"] = np.degrees(np.arccos(((np.trace(ours.rotation.T @ theirs.rotation) - 1) / 2).clip(-1, 1)))
    return {name: round(float(value), 3) for name, value in found.items()}
