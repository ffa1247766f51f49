"""What the worker can be asked. Each function first gets a callback, whose arguments reach the client as news.

Imports are late, because the worker must be able to say which packages it lacks.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

    from ..geometry import Field, Rigid, Volume

_PACKAGES = ("torch", "safetensors", "numpy", "scipy", "SimpleITK", "pydicom")


@dataclass(frozen=True)
class Readiness:
    missing: tuple[str, ...] = ()
    problem: str = ""  # why the installed packages do not work
    gpu: str = ""
    device_note: str = ""


@dataclass(frozen=True, eq=False)
class Finding:
    """A registration without its scans."""

    record: dict[str, Any]  # as in result.json
    fixed_to_moving: "Rigid | Field"
    centre_mm: "np.ndarray"


def get_ready(tell: Callable[..., None]) -> Readiness:
    """Load all that a registration needs."""
    if missing := tuple(name for name in _PACKAGES if find_spec(name) is None):
        return Readiness(missing)
    try:
        import numpy as np
        import torch

        torch.from_numpy(np.zeros(1))  # fails if torch was built for another numpy
        from .. import api  # noqa: F401
        from ..compute.device import choose_device
        from ..networks import loading  # noqa: F401
        from ..registration import deformable, rigid  # noqa: F401
    except Exception as error:  # a broken installation can raise anything
        return Readiness(problem=f"{type(error).__name__}: {error}")
    device, note = choose_device("auto")
    return Readiness(gpu=torch.cuda.get_device_name() if device.type == "cuda" else "", device_note=note)


def register(tell: Callable[..., None], kind: str, fixed: "Volume", moving: "Volume", **options: Any) -> Finding:
    """Tell "progress", and for a field each "slab" of the warped volume in the fixed scan's canonical order.

    Slicer resamples rigidly itself, as it must after each nudge.
    """
    import torch

    from .. import api
    from ..compute.warping import warped_slabs
    from ..geometry import Field

    try:
        result = getattr(api, f"register_{kind}")(fixed, moving, progress=partial(tell, "progress"), **options)
    finally:
        torch.cuda.empty_cache()
    found = result.fixed_to_moving
    if isinstance(found, Field):
        for slab in warped_slabs(moving, fixed.canonical().grid, found):
            tell("slab", *slab)
    return Finding(result.record(), found, result.centre_mm)


def read(tell: Callable[..., None], paths: list[str], only_one: bool) -> None:
    """Tell the name and the volume of each scan in the files and folders."""
    import numpy as np

    from ..geometry import Volume
    from ..io.collections import scans_in

    for path in paths:
        for name, volume in scans_in(Path(path).expanduser(), only_one):
            with np.errstate(invalid="ignore"):
                narrow = volume.voxels.astype(np.int16)
            voxels = narrow if np.array_equal(narrow, volume.voxels) else volume.voxels.astype(np.float32)
            tell(name, Volume(voxels, volume.grid))
