"""Registration from Slicer's Python console: nodes in, nodes out. The application stays alive while a call waits."""

import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, ClassVar

from ..catalogue import find_model
from ..clinic.correction import Correction
from ..errors import InputError
from ..options import Progress, no_progress
from ..scene import comparisons, couch, markups, measures
from ..scene.nodes import Node
from ..scene.outgoing import change_wishes
from ..scene.regions import Region
from ..scene.results import Pair, Result, results
from ..scene.scans import Scan, phases_of
from ..scene.settings import Settings
from ..scene.space import field_of
from ..scene.volumes import add_volume
from ..steps import Steps, finish
from . import finishing, jobs, loading
from .display import Display
from .tasks import Task

PathLike = str | os.PathLike[str]
_PAIR_OPTIONS = {"start", "ignore_patient_id"}


class Logic:
    """Options are those of the library's functions: focus, roi, bone_only, quick, refine, model, device, progress."""

    getParameterNode: Callable[[], Node]  # from Slicer's base class
    _display: ClassVar[Display | None] = None

    @property
    def settings(self) -> Settings:
        return Settings(self.getParameterNode)

    @property
    def display(self) -> Display:
        Logic._display = Logic._display or Display(self.settings)  # there is one set of slice views
        return Logic._display

    def load(self, *paths: PathLike, series: str | int | None = None) -> list[Node]:
        """A volume node for each file, and for each volume file and DICOM series in each folder or zip.

        The RT objects of a series come with it. `series` picks one, as `dlreg inspect` lists it.
        """
        wanted = None if series is None else str(series)
        return Task(loading.load(list(map(_absolute, paths)), "all", wanted, no_progress)).result()[0]

    def load_4dct(self, folder: PathLike, series: str | None = None) -> list[Node]:
        """The phases of a folder's 4DCT, in breathing order."""
        return Task(loading.load([_absolute(folder)], "phases", series, no_progress)).result()[0]

    def load_registration(self, path: PathLike) -> list[Node]:
        """A transform node for each pair of loaded scans that a DICOM REG links."""
        return Task(loading.load_matches(_absolute(path))).result()

    def load_landmarks(self, path: PathLike, scan: Node, role: str = "fixed") -> Node:
        """A point list on a scan. `role` picks the columns of a table with both scans' points."""
        return markups.load_points(Path(_absolute(path)), role, finish(Scan.of(scan, "The scan").stored()).grid)

    def load_course(self, folder: PathLike, series: str | None = None) -> list[Node]:
        """A folder's planning CT, and then its CBCTs in date order."""
        return Task(loading.load([_absolute(folder)], "course", series, no_progress)).result()[0]

    def couch(self, pair: Pair, **setup: Any) -> Correction:
        """A rigid pair's couch correction. Any position, isocenter, cbct_isocenter, dof or tolerance_mm is kept."""
        couch.change_setup(pair.result, **setup)
        Task(finishing.follow_couch(pair.result)).result()
        return Task(couch.corrections(pair.result)).result()[pair.number]

    def trend(self, course: Result, online: PathLike | None = None) -> dict[str, Node]:
        """A course's tables and charts by name. `online` is a table of the shifts that were made at the machine."""
        if online is not None:
            couch.use_online_table(course, Path(_absolute(online)))
        return Task(finishing.follow_couch(course)).result()

    def carry(self, result: Result, *, maps: bool = False, gate: Any = ..., weights: Any = ...) -> dict[str, Node]:
        """Carry contours and dose, and measure motion. Returns the nodes by name. Gate and weights are kept."""
        wishes = {
            name: value and list(value)
            for name, value in {"gate": gate, "weights": weights}.items()
            if value is not ...
        }
        change_wishes(result, **wishes)
        return Task(finishing.answer(result, maps, no_progress)).result()[0]

    def export(self, result: Result, folder: PathLike, **options: Any) -> list[str]:
        """Write a result's folder, as the command line does. Returns notes on what was left out."""
        return self.start_export(result, folder, **options).result()

    def start_export(
        self, result: Result, folder: PathLike, *, progress: Progress = no_progress, **options: bool
    ) -> Task[list[str]]:
        if unknown := set(options) - {"overwrite", "dicom", "anonymous", "both_ways"}:
            raise InputError(f"An export has no option {', '.join(sorted(unknown))}.")
        return Task(finishing.save(result, Path(_absolute(folder)), options, progress))

    def register_course(self, ct: Node, cbcts: Sequence[Node], **options: Any) -> Result:
        return self.start_course(ct, cbcts, **options).result()

    def start_course(self, ct: Node, cbcts: Sequence[Node], *, roi: Region = None, **options: Any) -> Task[Result]:
        scans = [Scan.of(ct, "The CT"), *(Scan.of(cbct, "Each CBCT") for cbct in cbcts)]
        return Task(self._job("course", scans, scans[0], roi, options, {"focus", "bone_only"}))

    def register_rigid(self, ct: Node, cbct: Node, **options: Any) -> Result:
        return self.start_rigid(ct, cbct, **options).result()

    def register_deformable(self, fixed: Node, moving: Node, **options: Any) -> Result:
        return self.register_4dct([fixed, moving], 0, **options)

    def register_4dct(self, phases: Node | Sequence[Node], reference: Any = None, **options: Any) -> Result:
        """Register a sequence's phases, or a list of volumes, to one of them.

        That is a node, a position or an index value, and by default the phase that is drawn on, or end-exhale.
        """
        return self.start_4dct(phases, reference, **options).result()

    def start_rigid(self, ct: Node, cbct: Node, *, roi: Region = None, **options: Any) -> Task[Result]:
        scans = [Scan.of(ct, "The CT"), Scan.of(cbct, "The CBCT")]
        return Task(self._job("rigid", scans, scans[0], roi, options, {"focus", "bone_only", *_PAIR_OPTIONS}))

    def start_4dct(self, phases: Node | Sequence[Node], reference: Any = None, **options: Any) -> Task[Result]:
        scans = phases_of(phases)
        own = {"segmentation", "left_out", "quick", *(_PAIR_OPTIONS if len(scans) == 2 else ())}
        if reference is None and options.get("segmentation"):
            raise InputError("Give the phase that the segmentation was drawn on as the reference.")
        if reference is None:
            return Task(self._job("deformable", scans, None, None, options, own))
        if isinstance(reference, int):
            found = scans[reference:][:1] if reference >= -len(scans) else []
        elif isinstance(reference, str):
            found = [scan for scan in scans if reference in (scan.index_value, scan.name)]
        else:
            found = [scan for scan in scans if scan == Scan.of(reference, "The reference")]
        if len(set(found)) != 1:
            raise InputError(f"The reference must be one of the phases: {', '.join(scan.name for scan in scans)}.")
        return Task(self._job("deformable", scans, found[0], None, options, own))

    def results(self) -> list[Result]:
        """The scene's results, the oldest first."""
        return results()

    def show(self, pair: Pair, **view: Any) -> None:
        """Show a pair in the slice views. The keywords are mode, before, window and field."""
        display = self.display
        current = display.view
        chosen = replace(current, **{"mode": "magenta-green" if current.mode == "off" else current.mode, **view})
        Task(pair.catch_up()).result()
        display.choose(pair.result, fresh=display.result != pair.result or current.mode == "off")
        if "window" not in view:
            chosen = replace(chosen, window=display.view.window)
        self.settings.update(pair=pair.number, **asdict(chosen))
        display.update().result()

    def nudge(self, pair: Pair, **change: float) -> None:
        """Add to a rigid pair's six numbers, named as in `pair.move`."""
        pair.nudge(**change)
        self._catch_up(pair)

    def reset(self, pair: Pair) -> None:
        """Undo all nudges."""
        pair.reset()
        self._catch_up(pair)

    def jacobian(self, pair: Pair) -> Node:
        """A volume node of the tissue's volume in the moving scan over its volume in the fixed scan."""
        if pair.result.kind == "rigid":
            raise InputError("A rigid transform changes no volume.")
        ratios = Task(comparisons.jacobian(field_of(pair.transform))).result()
        node = add_volume(
            ratios, f"Volume in {pair.name} over volume in {pair.result.record['fixed']['name']}", (0.6, 1.4)
        )
        return pair.result.adopt(f"jacobian{pair.number}", node)

    def profile(self, pair: Pair, line: Node) -> Node:
        """A chart node of both scans' values along a line in the fixed scan."""
        Task(pair.catch_up()).result()
        return measures.profile(pair, line)

    def landmark_errors(self, pair: Pair, fixed_points: Node, moving_points: Node) -> Node:
        """A table node of each landmark's error before and after. The lists are paired by order."""
        Task(pair.catch_up()).result()
        return measures.landmark_errors(pair, fixed_points, moving_points)

    def _catch_up(self, pair: Pair) -> None:
        Task(pair.catch_up()).result()
        Task(finishing.follow_couch(pair.result)).result()
        if self.display.pair == pair:
            self.display.update().result()

    def _job(
        self, kind: str, scans: list[Scan], fixed: Scan | None, roi: Region, options: dict[str, Any], own: set[str]
    ) -> Steps[Result]:
        self.display  # noqa: B018 - it cancels runs when the scene closes
        progress: Progress = options.pop("progress", None) or no_progress
        if unknown := set(options) - {"refine", "model", "device", *own}:
            raise InputError(f"A {kind} registration has no option {', '.join(sorted(unknown))}.")
        if options.get("model") is not None:
            options["model"] = str(
                find_model(options["model"], kind.replace("course", "rigid")).resolve()
            )  # the worker is in another folder
        return _judged(jobs.register(kind, scans, fixed, roi, options, progress))


def _judged(registering: Steps[Result]) -> Steps[Result]:
    """A rigid result's verdict includes what its correction leaves of the targets and the cord."""
    result = yield from registering
    if result.kind == "rigid":
        try:
            yield from finishing.follow_couch(result)
        except GeneratorExit:
            result.remove()
            raise
    return result


def _absolute(path: PathLike) -> str:
    """The worker is in another folder."""
    return os.path.abspath(os.path.expanduser(path))
