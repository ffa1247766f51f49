"""Choosing the workflow and its scans."""

from collections.abc import Callable

import qt

from ..io.limits import VOLUME_READERS
from ..scene.nodes import Node
from ..scene.scans import Scan, scan_nodes, sequence_nodes
from ..scene.selection import Selection
from ..scene.settings import Settings
from . import application
from .widgets import Choice, Note, Widget, button, group, named, row, section, silenced

Load = Callable[[list[str], str, Callable[[list[Node]], None]], None]  # paths, role, what to do with them
_EXHALE = "The one drawn on, or end-exhale"
_FILTER = f"Scans ({' '.join(f'*{suffix}' for suffix in (*VOLUME_READERS, '.zip', '.dcm'))})"


class ScansSection:
    def __init__(self, settings: Settings, load: Load) -> None:
        self._settings, self._selection, self._load = settings, Selection(settings), load
        self._listed: list[tuple[Scan, str]] = []
        self.widget, form = section("Scans")
        self._workflows = {
            "rigid": self._workflow_button("rigid", "CBCT to CT"),
            "course": self._workflow_button("course", "Course"),
            "deformable": self._workflow_button("deformable", "4DCT"),
        }
        form.addRow(row(*self._workflows.values(), stretched=None))

        self._pair_rows, rows = group(form)
        self._ct, self._cbct = self._scan_row(rows, "ct", "Planning CT:"), self._scan_row(rows, "cbct", "CBCT:")

        self._course_rows, rows = group(form)
        self._course = Note("course scans")
        choose = self._selection.choose_course
        export = button("course folder", "Folder...", lambda: self._load(self._ask_folder(), "course", choose))
        rows.addRow("DICOM:", row(self._course.widget, export))

        self._phase_rows, rows = group(form)
        self._source = Choice("source", self._selection.choose_sequence)
        files = button("phase files", "Files...", lambda: self._load_phases(self._ask_files()))
        folder = button("phase folder", "Folder...", lambda: self._load_phases(self._ask_folder()))
        rows.addRow("4DCT:", row(self._source.widget, files, folder))
        self._phases = named(qt.QListWidget(), "phases")
        self._phases.setMaximumHeight(120)
        self._phases.connect("itemChanged(QListWidgetItem*)", lambda: self._ticked())
        rows.addRow("Phases:", self._phases)
        self._reference = Choice(
            "reference", self._selection.choose_reference, "The others are registered to this phase."
        )
        rows.addRow("Reference:", self._reference.widget)
        self._series_rows, rows = group(form)
        self._on_series: Callable[[str], None] | None = None
        self._series = Choice("series", lambda word: word and self._on_series and self._on_series(word))
        rows.addRow("Series:", self._series.widget)
        form.addRow(button("dicom", "Open the DICOM browser", application.open_dicom_browser))

    def ask_series(self, choices: dict[str, str], on_choice: Callable[[str], None] | None) -> None:
        self._on_series = on_choice
        self._series.offer([("", "Choose one"), *choices.items()], "")

    def refresh(self) -> None:
        self._series_rows.setVisible(self._on_series is not None)
        selection, workflow = self._selection, self._selection.workflow()
        is_course, ct, cbcts = selection.is_course(), self._settings.node("ct"), self._settings.nodes("cbcts")
        self._workflows["course" if is_course else workflow].setChecked(True)
        self._course_rows.setVisible(is_course)
        self._course.say(f"{ct.GetName()}, with {len(cbcts)} CBCTs" if ct and cbcts else "A plan with all its CBCTs")
        self._pair_rows.setVisible(workflow == "rigid" and not is_course)
        self._phase_rows.setVisible(workflow != "rigid")
        for choice, node in zip((self._ct, self._cbct), selection.ct_and_cbct(), strict=True):
            choice.offer_nodes(scan_nodes(), node, "Load or choose a scan")
        sequences = [(node, f"Sequence: {node.GetName()}") for node in sequence_nodes()]
        self._source.offer([(None, "Volumes"), *sequences], selection.sequence())
        listed, phases = [(scan, scan.name) for scan in selection.candidates()], selection.phases()
        with silenced(self._phases):
            if listed != self._listed:
                self._listed = listed
                self._phases.clear()
                self._phases.addItems([name for _, name in listed])
            for number, (scan, _) in enumerate(listed):
                self._phases.item(number).setCheckState(qt.Qt.Checked if scan in phases else qt.Qt.Unchecked)
        self._reference.offer([(None, _EXHALE), *((scan, scan.name) for scan in phases)], selection.reference())

    def _workflow_button(self, kind: str, text: str) -> Widget:
        widget = named(qt.QRadioButton(text), kind)
        widget.connect(
            "clicked()",
            lambda: self._settings.update(workflow=kind.replace("course", "rigid"), is_course=kind == "course"),
        )
        return widget

    def _scan_row(self, form: Widget, role: str, label: str) -> Choice:
        def choose(node: Node) -> None:
            self._settings.set_node(role, node)
            self._settings.update(workflow="rigid")

        def load(paths: list[str]) -> None:
            self._load(paths, "planning" if role == "ct" else role, lambda nodes: choose(nodes[0]))

        choice = Choice(role, choose)
        file = button(f"{role} file", "File...", lambda: load(self._ask_file()))
        folder = button(f"{role} folder", "Folder...", lambda: load(self._ask_folder()), "A DICOM export, as it came.")
        form.addRow(label, row(choice.widget, file, folder))
        return choice

    def _ticked(self) -> None:
        ticks = (self._phases.item(n).checkState() == qt.Qt.Checked for n in range(len(self._listed)))
        self._selection.choose_phases([scan for (scan, _), tick in zip(self._listed, ticks, strict=True) if tick])

    def _load_phases(self, paths: list[str]) -> None:
        self._settings.update(workflow="deformable")
        self._load(paths, "phases", self._selection.choose_volumes)

    def _ask_file(self) -> list[str]:
        return list(filter(None, [qt.QFileDialog.getOpenFileName(self.widget, "Load a scan", "", _FILTER)]))

    def _ask_files(self) -> list[str]:
        return list(qt.QFileDialog.getOpenFileNames(self.widget, "Load the phases", "", _FILTER))

    def _ask_folder(self) -> list[str]:
        return list(filter(None, [qt.QFileDialog.getExistingDirectory(self.widget, "Load a folder")]))
