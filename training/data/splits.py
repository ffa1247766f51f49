"""Which patients are trained on. All of a patient's cases stay together."""

import zlib
from dataclasses import replace

from DLRegistrationLib import InputError

from .cases import Case

FOLDS = 20  # five test groups, each with four ways to choose the validation group


def with_splits(cases: list[Case], scheme: str, fold: int = 0) -> list[Case]:
    """The data set's own splits stand. The others go by the scheme: "fifths", "140/10/40" or "folds"."""
    splits: dict[str, str] = {}
    for case in cases:
        if case.split and splits.setdefault(case.patient, case.split) != case.split:
            raise InputError(
                f"The patient of {case.name} is in both the {splits[case.patient]} and the {case.split} split."
            )
    free = sorted({case.patient for case in cases} - set(splits))
    if scheme == "folds":
        if not 0 <= fold < FOLDS:
            raise InputError(f"The fold must be from 0 to {FOLDS - 1}.")
        test = fold // 4
        roles = {test: "test", [group for group in range(5) if group != test][fold % 4]: "validation"}
        splits |= {patient: roles.get(5 * n // len(free), "train") for n, patient in enumerate(free)}
    else:
        free.sort(key=lambda patient: zlib.crc32(patient.encode()))  # names often follow the date or the scanner
        counts = {"validation": len(free) // 5}
        if scheme == "140/10/40":
            counts = {"test": round(len(free) * 40 / 190), "validation": round(len(free) * 10 / 190)}
        held = [split for split, count in counts.items() if split not in splits.values() for _ in range(count)]
        splits |= dict(zip(free, held + ["train"] * len(free), strict=False))
    return [replace(case, split=splits[case.patient]) for case in cases]
