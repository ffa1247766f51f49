"""The panel: its sections, and when they are brought up to date. Its state is in the scene, not in its widgets."""

from collections.abc import Callable
from typing import Any

import qt
import slicer
import vtk

from ..catalogue import shipped_models
from ..errors import AmbiguousError, InputError
from ..options import Progress
from ..scene.layers import show_alone
from ..scene.nodes import Node, offered
from ..scene.results import Result
from ..scene.rt_objects import matches_of
from ..scene.selection import Selection
from ..steps import Steps
from . import jobs, loading
from .contours_section import ContoursSection
from .couch_section import CouchSection
from .export_section import ExportSection
from .installation_section import InstallationSection
from .logic import Logic
from .measure_section import MeasureSection
from .model_section import ModelSection
from .options_section import OptionsSection
from .review_section import ReviewSection
from .run_row import RunRow
from .scans_section import ScansSection
from .tasks import Task, cancel_all


class Panel:
    def __init__(self, layout: Any, logic: Logic) -> None:
        self._logic, self._selection = logic, Selection(logic.settings)
        self._observers, self._watched = slicer.util.VTKObservationMixin(), None
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self._refresh)
        self._installation = InstallationSection(self._changed)
        self._scans = ScansSection(logic.settings, self._load)
        self._model, self._options = ModelSection(logic.settings), OptionsSection(logic.settings, self._load_start)
        self._run = RunRow("register", "Register", self._register, self._changed)
        self._review = ReviewSection(logic.settings, logic.display, self._changed)
        self._couch, self._contours = (
            CouchSection(logic.display, self._changed),
            ContoursSection(logic.display, self._changed),
        )
        self._measure = MeasureSection(logic.settings, self._changed)
        self._export = ExportSection(logic, self._changed)
        for part in (
            self._installation,
            self._scans,
            self._model,
            self._options,
            self._run,
            self._review,
            self._couch,
            self._contours,
            self._measure,
            self._export,
        ):
            layout.addWidget(part.widget)
        layout.addStretch(1)
        self._refresh()

    def enter(self) -> None:
        self._installation.check()
        self._changed()

    def exit(self) -> None:
        self._review.stop_playing()

    def cleanup(self) -> None:
        self._review.stop_playing()
        self._contours.stop()
        cancel_all()
        jobs.worker.stop()
        self._logic.display.release()
        self._observers.removeObservers()
        self._timer.stop()

    def _changed(self, *event: Any) -> None:
        self._timer.start(0)  # many changes at once make one refresh

    def _moved(self, *event: Any) -> None:
        self._measure.forget()
        self._changed()

    def _refresh(self) -> None:
        if slicer.mrmlScene.IsBatchProcessing():
            self._timer.start(100)
            return
        display = self._logic.display
        self._installation.refresh()
        self._scans.refresh()
        self._model.refresh()
        self._options.refresh(self._installation.ready)
        for part in (self._installation, self._scans, self._model, self._options):
            part.widget.setEnabled(not self._run.is_busy)
        self._run.refresh(self._obstacle(), self._summary())
        self._couch.refresh()
        self._review.refresh()
        self._contours.refresh()
        self._export.refresh()
        self._measure.refresh(display.pair, display.result is not None)
        self._watch([*self._measure.watched(), *(display.result.transforms if display.result else ())], display.result)

    def _watch(self, movable: list[Node], result: Result | None) -> None:
        scene = slicer.mrmlScene
        hierarchy, parameters = scene.GetSubjectHierarchyNode(), self._logic.getParameterNode()
        segmentations = offered("vtkMRMLSegmentationNode")
        watched: Any = hierarchy, parameters, set(movable), segmentations, result
        if watched == self._watched:
            return
        self._watched, observe = watched, self._observers.addObserver
        self._observers.removeObservers()
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent):
            observe(scene, event, self._changed)
        for name in ("Added", "Removed", "Modified"):  # names, and segments
            observe(hierarchy, getattr(hierarchy, f"SubjectHierarchyItem{name}Event"), self._changed)
        for node in (parameters, *([result.node] if result else ())):
            observe(node, vtk.vtkCommand.ModifiedEvent, self._changed)
        for node in segmentations:
            for name in ("SourceRepresentationModified", "SegmentModified"):
                observe(node, getattr(slicer.vtkSegmentation, name), self._changed)
        markups = slicer.vtkMRMLMarkupsNode
        for node in set(movable):
            for event in (node.TransformModifiedEvent, markups.PointModifiedEvent, markups.PointRemovedEvent):
                observe(node, event, self._moved)

    def _obstacle(self) -> str:
        if self._installation.is_unusable:
            return "First see Installation, above."
        if self._selection.is_course():
            return "" if self._logic.settings.node("ct") and self._logic.settings.nodes("cbcts") else "Load the course."
        if self._selection.workflow() == "rigid":
            return "" if all(self._selection.ct_and_cbct()) else "Load or choose a planning CT and a CBCT."
        return "" if len(self._selection.phases()) > 1 else "Load or tick at least two phases."

    def _summary(self) -> str:
        ready, automatic = self._installation.ready, self._logic.settings["device"] == "auto"
        device = "" if ready is None else f"Runs on the {(automatic and ready.gpu) or 'CPU'}."
        model = "" if self._model.model in shipped_models() else "Your own model."
        return " ".join(
            filter(None, [(ready and automatic and ready.device_note) or device, model, self._options.summary()])
        )

    def _register(self) -> None:
        def begin(progress: Progress) -> Task[Result]:
            selection, options = self._selection, self._options.options() | {"model": self._model.model}
            if selection.is_course():
                scans = self._logic.settings.node("ct"), self._logic.settings.nodes("cbcts")
                return self._logic.start_course(*scans, progress=progress, **options)
            if selection.workflow() == "rigid":
                return self._logic.start_rigid(*selection.ct_and_cbct(), progress=progress, **options)
            options |= {"left_out": selection.left_out()}
            return self._logic.start_4dct(selection.phases(), selection.reference(), progress=progress, **options)

        self._run.start(begin, self._registered)

    def _registered(self, result: Result) -> None:
        self._logic.display.choose(result, fresh=True)
        notes = dict.fromkeys(filter(None, (pair.record["device_note"] for pair in result.pairs)))
        self._run.message.say(" ".join(notes), "check")

    def _load(
        self, paths: list[str], role: str, choose: Callable[[list[Node]], None], series: str | None = None
    ) -> None:
        def steps(progress: Progress) -> Steps[tuple[list[Node], list[str]]]:
            try:
                return (yield from loading.load(paths, role, series, progress))
            except AmbiguousError as error:
                self._scans.ask_series(error.choices, lambda word: self._load(paths, role, choose, word))
                raise InputError(f"{error.cause} Choose one under Series.") from error

        def loaded(answer: tuple[list[Node], list[str]]) -> None:
            nodes, notes = answer
            choose(nodes)
            show_alone(nodes[0])
            self._run.message.say(" ".join(notes), "check")

        if paths:
            self._scans.ask_series({}, None)
            self._run.start(lambda progress: Task(steps(progress)), loaded)

    def _load_start(self, path: str) -> None:
        def loaded(nodes: list[Node]) -> None:
            linking = [node for node in nodes if node in matches_of(*self._selection.ct_and_cbct())]
            if not linking:
                raise InputError(f"{path} does not link the chosen CT and CBCT.")
            self._logic.settings.set_node("start", linking[-1])

        self._run.start(lambda progress: Task(loading.load_matches(path)), loaded)
