"""From a result in the scene to its folder."""

import shutil
from pathlib import Path

from ..errors import InputError
from ..options import Progress
from ..results.finding import Finding
from ..scene.outgoing import scan_of
from ..scene.results import Pair, Result
from ..scene.rt_objects import fixed_to_moving
from ..steps import Steps
from .jobs import worker


def save(result: Result, folder: Path, overwrite: bool, dicom: bool, progress: Progress) -> Steps[list[str]]:
    """Returns notes on what was left out."""
    if not result.pairs:
        raise InputError("The result has been removed from the scene.")
    progress(0, "Gathering the scans")
    fixed, pairs = (yield from scan_of(result, None)), []
    for pair in result.pairs:
        pairs.append((finding_of(pair), (yield from scan_of(result, pair.number))))
    earlier = set(folder.glob(".unfinished-*"))
    try:
        arguments = {"folder": folder, "overwrite": overwrite, "dicom": dicom}
        return (yield from worker.ask("save", progress, fixed=fixed, pairs=pairs, cycle=result.cycle, **arguments))
    finally:
        for scratch in set(folder.glob(".unfinished-*")) - earlier:  # a cancelled worker cannot tidy up
            shutil.rmtree(scratch, ignore_errors=True)


def finding_of(pair: Pair) -> Finding:
    """With the transform as it stands."""
    transform = fixed_to_moving(pair.transform)
    stale: dict[str, object] = {"comparisons": []} if pair.is_nudged else {}
    return Finding.of_record(
        pair.record | stale, fixed_to_moving=transform, centre_mm=pair.centre_mm, is_nudged=pair.is_nudged
    )
