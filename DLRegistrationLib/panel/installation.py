"""Adding torch and safetensors to Slicer's Python without changing a package that Slicer bundles."""

import importlib.metadata
import os
import subprocess
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError
from . import application

_BUNDLED = ("numpy", "scipy", "SimpleITK", "pillow", "pydicom")
_TORCH_VERSION = ">=2.4"


def install(missing: Collection[str], wheel_folder: str = "") -> None:
    """From the network, or from a folder of wheels without it."""
    with tempfile.TemporaryDirectory() as folder:
        pins = Path(folder, "constraints.txt")
        pins.write_text("".join(f"{name}=={importlib.metadata.version(name)}\n" for name in _BUNDLED))
        try:
            if wheel_folder:
                wanted = [f"torch{_TORCH_VERSION}", "safetensors"]
                application.pip_install(["--no-index", "--find-links", wheel_folder, *wanted], pins)
                return
            if "torch" in missing:
                with _constraining(pins):
                    application.install_torch(_TORCH_VERSION)
            application.pip_install(["safetensors"], pins)
        except subprocess.CalledProcessError as error:
            raise InputError(
                "The installation failed; the Python console has pip's messages. Without a network, install from a "
                "folder. On macOS, use another Python."
            ) from error


@contextmanager
def _constraining(pins: Path) -> Iterator[None]:
    """The PyTorch extension takes no constraints, but its pip reads this variable, which it splits at spaces."""
    earlier = os.environ.get("PIP_CONSTRAINT", "")
    os.environ["PIP_CONSTRAINT"] = f"{earlier} {pins.as_uri()}".strip()
    try:
        yield
    finally:
        os.environ["PIP_CONSTRAINT"] = earlier
