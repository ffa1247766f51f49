"""Model files and their cards. Reading a card needs nothing that Slicer lacks."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError

FORMAT_VERSION = 1
DEFAULT_MODELS = {"rigid": "head-neck", "deformable": "lung"}
_SHIPPED = Path(__file__).parent / "weights"
_KEY = "dlregistration"
_LONGEST_HEADER = 2**24


@dataclass(frozen=True)
class ModelCard:
    name: str
    kind: str  # "rigid" or "deformable"
    architecture: dict[str, Any]  # the network's constructor arguments
    preprocessing: str
    training_data: str
    training_command: str
    measured_error: str
    format_version: int = FORMAT_VERSION


def shipped_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_SHIPPED.glob("*.safetensors"))}


def find_model(model: str | os.PathLike[str], kind: str | None = None) -> Path:
    """The file of a shipped model's name or of a path, checked to be of a kind."""
    shipped, name = shipped_models(), os.fspath(model)
    path = shipped.get(name, Path(name))
    if not path.is_file():
        raise InputError(f"The model '{name}' is neither a file nor one of: {', '.join(shipped)}.")
    found = read_card(path).kind
    if kind and found != kind:
        raise InputError(f"The model '{name}' is for {found} registration, not {kind}.")
    return path


def read_card(path: Path) -> ModelCard:
    try:
        with path.open("rb") as file:  # a safetensors file begins with the length of its JSON header
            header = file.read(min(int.from_bytes(file.read(8), "little"), _LONGEST_HEADER))
        entries = json.loads(json.loads(header)["__metadata__"][_KEY])
        if entries["format_version"] <= FORMAT_VERSION:
            return ModelCard(**entries)
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged or is not a DLRegistration model.") from error
    raise InputError(f"{path} needs a newer version of DLRegistration.")


def write_model(path: Path, card: ModelCard, weights: dict[str, np.ndarray]) -> None:
    from safetensors.numpy import save_file

    halves = {name: np.ascontiguousarray(values, np.float16) for name, values in weights.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file(halves, path, {_KEY: json.dumps(asdict(card))})
