"""Choosing the model, and reading its card."""

import qt

from ..catalogue import DEFAULT_MODELS, ModelCard, find_model, read_card, shipped_models
from ..scene.selection import Selection
from ..scene.settings import Settings
from .widgets import Choice, Note, button, row, section

_PURPOSES = {"rigid": "rigid registration of a CBCT to a CT", "deformable": "deformable registration of CT phases"}


class ModelSection:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._selection = settings, Selection(settings)
        self._shipped = {name: read_card(path) for name, path in shipped_models().items()}
        self.widget, form = section("Model", collapsed=True)
        self._choice, self._card = Choice("model", self._choose), Note("card")
        form.addRow("Model:", row(self._choice.widget, button("model file", "Own file...", self._pick_file)))
        form.addRow(self._card.widget)

    @property
    def model(self) -> str:
        kind = self._selection.workflow()
        return str(self._settings[f"{kind}_model"] or DEFAULT_MODELS[kind])

    def refresh(self) -> None:
        kind, model = self._selection.workflow(), self.model
        options = [(name, f"{name} (shipped)") for name, card in self._shipped.items() if card.kind == kind]
        self._choice.offer(options + ([] if model in self._shipped else [(model, model)]), model)
        with self._card.catching():
            self._card.say(_card_text(read_card(find_model(model, kind))))

    def _choose(self, model: str) -> None:
        self._settings.update(**{f"{self._selection.workflow()}_model": model})

    def _pick_file(self) -> None:
        if path := qt.QFileDialog.getOpenFileName(self.widget, "Choose a model", "", "Models (*.safetensors)"):
            self._choose(path)


def _card_text(card: ModelCard) -> str:
    return (
        f"{card.name}, for {_PURPOSES[card.kind]}.\n\nTrained on: {card.training_data}\n\n"
        f"Measured error: {card.measured_error or 'not measured'}"
    )
