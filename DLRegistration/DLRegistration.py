"""The Slicer module. It only hands Slicer's four classes on to DLRegistrationLib."""

import sys
from pathlib import Path

import qt
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)

ROOT = Path(__file__).resolve().parent
if not (ROOT / "DLRegistrationLib").is_dir():  # a checkout
    ROOT = ROOT.parent
    sys.path.append(str(ROOT))  # last, because it also exposes `training` and `Testing`

from DLRegistrationLib.panel import application  # noqa: E402
from DLRegistrationLib.panel.logic import Logic  # noqa: E402


class DLRegistration(ScriptedLoadableModule):
    def __init__(self, parent: qt.QObject) -> None:
        super().__init__(parent)
        parent.title = "DL Registration"
        parent.categories = ["Registration"]
        parent.contributors = ["The DLRegistration developers"]
        parent.icon = qt.QIcon(str(ROOT / "Resources" / "Icons" / "DLRegistration.png"))
        parent.helpText = (
            "Registers a head-neck CBCT to its planning CT, and the phases of a lung 4DCT to one of them. "
            "Load the scans, press Register, read the verdict and look at the fusion. "
            "This is research software and no medical device."
        )
        parent.acknowledgementText = "The models were trained on public scans, which each model's card credits."
        # A saved review comes back with its scene, whether or not the panel has been opened.
        application.when_started(lambda: DLRegistrationLogic().display)


class DLRegistrationLogic(ScriptedLoadableModuleLogic, Logic):
    __doc__ = Logic.__doc__


class DLRegistrationWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        from DLRegistrationLib.panel.panel import Panel

        super().setup()
        self.logic = DLRegistrationLogic()
        self._panel = Panel(self.layout, self.logic)

    def enter(self) -> None:
        self._panel.enter()

    def exit(self) -> None:
        self._panel.exit()

    def cleanup(self) -> None:
        self._panel.cleanup()


class DLRegistrationTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        from DLRegistrationLib.panel import self_test

        self_test.run(DLRegistrationLogic(), self.delayDisplay)
