"""From files to nodes, by the command line's readers."""

from collections.abc import Sequence

from ..errors import AmbiguousError, InputError
from ..io.records import SceneScan, StoredMatch
from ..options import Progress, no_progress
from ..scene.nodes import Node
from ..scene.rt_objects import add_matches, add_records
from ..scene.studies import file_in_study
from ..scene.volumes import add_volume, copied
from ..scene.wording import WINDOWS
from ..steps import Steps
from .jobs import worker


def load(
    paths: Sequence[str], role: str, series: str | None, progress: Progress
) -> Steps[tuple[list[Node], list[str]]]:
    """The scans' nodes, and notes on what was left out. `role` is that of `scans_in`."""
    read: list[tuple[str, SceneScan]] = []

    def keep(name: str, scan: SceneScan) -> None:
        read.append((name, scan))
        progress(0, f"Read {len(read)}")

    progress(0, "Reading")
    answer = yield from worker.ask("read", keep, paths=list(paths), role=role, series=series)
    if isinstance(answer, AmbiguousError):
        raise answer
    shown = []
    while read:
        name, scan = read.pop(0)
        shown.append((name, (yield from copied(scan.volume)), scan.identity, scan.records, scan.segments))
    nodes = []
    for name, volume, identity, records, segments in shown:
        nodes.append(add_volume(volume, name, WINDOWS["all"][1]))
        if identity:
            file_in_study(nodes[-1], identity)
        yield from add_records(nodes[-1], records, segments)
    add_matches(answer)
    return nodes, [note for *_, records, _ in shown for note in records.notes]


def load_matches(path: str) -> Steps[list[Node]]:
    matches: list[StoredMatch] = yield from worker.ask("read_matches", no_progress, path=path)
    if nodes := add_matches(matches):
        return nodes
    raise InputError(f"{path} links no two of the scans that were loaded here. Load them with Folder first.")
