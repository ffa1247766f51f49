"""Finding a 4DCT's phases in a folder, and putting them in breathing order."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..anatomy.tissue import AIR_HU
from ..errors import AmbiguousError, InputError
from .limits import MOST_SCANS, name_of, volume_files
from .phases import breathing_order, label_in, names_a_phase, place_in_cycle, why_no_phase
from .records import Records
from .volumes import LoadedVolume, open_export, read_named, read_series, reading

if TYPE_CHECKING:
    from .dicom.export import Export
    from .dicom.series import Series

NOT_GIVEN = "not among the phases given"
_NO_CT = re.compile(r"(?<![a-z])(masks?|labels?|seg(mentation)?|rt.?dose|^dose|[cgip]tv|dvf)(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Phase:
    label: str
    name: str
    read: Callable[[], LoadedVolume]
    series: "Series | None" = None


@dataclass(frozen=True)
class Phases:
    ordered: list[Phase]
    left_out: dict[str, str]  # why, by name
    export: "Export | None" = None


def find_phases(path: Path, series: str | int | None = None, order: Sequence[str] | None = None) -> Phases:
    """`series` is any series of the wanted 4DCT, where there are several. `order` names the phases instead."""
    with reading(path):
        files = [Phase(name_of(f), name_of(f), partial(read_named, f, "", AIR_HU)) for f in volume_files(path)]
    return phases_in(open_export(path), series, order, files)


def phases_in(
    export: "Export", series: str | int | None = None, order: Sequence[str] | None = None, files: Sequence[Phase] = ()
) -> Phases:
    found = [Phase(s.phase or s.name, s.name, partial(read_series, export, s), s) for s in export.scans] + list(files)
    left_out = {phase.name: why for phase in found if (why := _why_not(phase))}
    candidates = [phase for phase in found if phase.name not in left_out]
    labelled = [replace(phase, label=label_in(phase.label)) for phase in candidates if label_in(phase.label)]
    worded = [phase for phase in candidates if names_a_phase(phase.label)]
    candidates = labelled if len(labelled) > 1 else worded if len(worded) > 1 else candidates
    if order is not None:
        pool = _chosen(export, _sets(candidates), series) if series is not None else candidates
        pool = pool + [phase for phase in found if series is None and phase.name not in {one.name for one in pool}]
        phases = [_named(export, pool, word) for word in order]
        places = set(map(_place, phases))
        left_out |= {phase.name: NOT_GIVEN for phase in candidates if _place(phase) not in places}
    else:
        phases = sorted(_chosen(export, _sets(candidates), series), key=lambda phase: breathing_order(phase.label))
        if len(phases) > 2 and _place(phases[0]) == _place(phases[1]) == (0, False):
            left_out[phases.pop(1).name] = "the same moment as 0%"
    if not 2 <= len({phase.name for phase in phases}) == len(phases) <= MOST_SCANS:
        raise InputError(f"A 4DCT needs from 2 to {MOST_SCANS} phases, each once.")
    if len({phase.label for phase in phases}) < len(phases):
        phases = [replace(phase, label=phase.name) for phase in phases]
    for phase in phases:
        if phase.series and phase.series.problem:
            raise InputError(f"{phase.series.problem} To go on without that phase, name the others with --phases.")
    phases = _with_shared_dose(export, phases)
    used = {phase.name for phase in phases}
    return Phases(
        phases, {p.name: left_out.get(p.name, "not of this 4DCT") for p in found if p.name not in used}, export
    )


def _with_shared_dose(export: "Export", phases: list[Phase]) -> list[Phase]:
    """A dose planned on the average CT holds in the whole frame, so the first phase takes it along."""
    own, first = [phase.series for phase in phases], phases[0]
    planned = [scan for scan in export.scans if export.attached(scan, "RTDOSE")]
    planned = [
        scan for scan in planned if first.series and scan["FrameOfReferenceUID"] == first.series["FrameOfReferenceUID"]
    ]
    if len(planned) != 1 or planned[0] in own or planned[0].problem:
        return phases

    def read() -> LoadedVolume:
        scan = first.read()

        def records() -> Records:
            return replace(export.records(planned[0]), structures=scan.records.structures)

        return replace(scan, find_records=records)

    return [replace(first, read=read), *phases[1:]]


def phase_named(labels: Sequence[str], word: str | float) -> int:
    """By its label, in any letter case and with or without the percent sign."""

    def plain(text: object) -> str:
        squeezed = re.sub(r"[\s%_]|^t=", "", str(text).casefold())
        return re.sub(r"\d+([.,]\d+)?", lambda number: f"{float(number[0].replace(',', '.')):g}", squeezed)

    found = [n for n, label in enumerate(labels) if label == word] or [
        n for n, label in enumerate(labels) if plain(label) == plain(word)
    ]
    if len(found) != 1:
        raise InputError(f"'{word}' names {'several' if found else 'none'} of the phases: {', '.join(labels)}.")
    return found[0]


def _named(export: "Export", pool: list[Phase], word: str) -> Phase:
    listed = next((scan for scan in export.scans if str(word).casefold() == export.word_for(scan)), None)
    found = [phase for phase in pool if (phase.series is listed if listed else phase.name == word)]
    return found[0] if found else pool[phase_named([phase.label for phase in pool], word)]


def _why_not(phase: Phase) -> str:
    if phase.series is None:
        return why_no_phase(phase.name) or ("no CT" if _NO_CT.search(phase.name) else "")
    if phase.series.is_ours:
        return "made by DLRegistration"
    return why_no_phase(f"{phase.series.title} {phase.series['ImageType']}")


def _place(phase: Phase) -> Hashable:
    return breathing_order(phase.label)[:2] if place_in_cycle(phase.label) is not None else phase.name


def _sets(candidates: list[Phase]) -> list[list[Phase]]:
    """Two scans, or two reconstructions of one, are never mixed."""

    def split(
        sets: list[list[Phase]], key: Callable[[Phase], Hashable], when: Callable[..., bool]
    ) -> list[list[Phase]]:
        parted = []
        for phases in sets:
            groups = defaultdict(list)
            for phase in phases:
                groups[key(phase)].append(phase)
            parted += list(groups.values()) if when(phases, groups.values()) else [phases]
        return parted

    def made(phase: Phase) -> Hashable:
        series = phase.series
        return series and (
            series["PatientID"],
            series["StudyInstanceUID"],
            series["ConvolutionKernel"],
            series.is_cbct,
            series.slices[0].size,
        )

    def frame(phase: Phase) -> Hashable:
        return phase.series and phase.series["FrameOfReferenceUID"]

    def words(phase: Phase) -> str:
        return (phase.series.title if phase.series else phase.name).replace(phase.label, "").casefold()

    def repeats(phases: list[Phase], *_: object) -> bool:
        places = [_place(phase) for phase in phases if not re.match(r"100([.,]0*)?\s*%$", phase.label)]
        return len(set(places)) < len(places)

    sets = split([candidates], made, lambda *_: True)
    sets = split(sets, frame, lambda phases, groups: max(map(len, groups)) > 1 or not label_in(phases[0].label))
    sets = split(sets, lambda phase: re.sub(r"[\d.]+", "", words(phase)), repeats)
    sets = split(sets, words, lambda phases, groups: repeats(phases) and max(map(len, groups)) > 1)
    sets = split(sets, lambda phase: phase.series and phase.series.part and phase.series["SeriesInstanceUID"], repeats)
    if doubled := next(filter(repeats, sets), None):
        raise InputError(
            f"Some phases are there twice, and cannot be told apart: {'; '.join(p.name for p in doubled)}. "
            "Name the phases in order with --phases, as 'dlreg inspect' lists them."
        )
    return [phases for phases in sets if len(phases) > 1]


def _chosen(export: "Export", sets: list[list[Phase]], series: str | int | None) -> list[Phase]:
    from .dicom.choice import listed, named_scans

    if not sets:
        unusable = next((scan.problem for scan in export.scans if scan.problem), "")
        there = f"Its CT series: {listed(export, export.scans)}." if export.scans else "It has no DICOM CT series."
        raise InputError(
            f"{export.path} holds no 4DCT: no two of its volumes are phases of one scan. {unusable or there}"
        )
    if series is not None and not any(str(series) == one[0].name and not one[0].series for one in sets):
        named = named_scans(export, series)
        sets = [phases for phases in sets if any(phase.series in named for phase in phases)]
    elif series is not None:
        sets = [phases for phases in sets if series == phases[0].name]
    if not sets:
        raise InputError(f"'{series}' is no phase of a 4DCT in {export.path}.")
    if len(sets) > 1:
        firsts = [export.word_for(one[0].series) if one[0].series else one[0].name for one in sets]
        choices = {word: f"{len(one)} phases like {one[0].name}" for word, one in zip(firsts, sets, strict=True)}
        raise AmbiguousError(f"{export.path} holds {len(sets)} 4DCTs.", "--series", choices)
    return sets[0]
