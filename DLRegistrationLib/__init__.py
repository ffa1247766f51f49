"""Registration of radiotherapy scans: head-neck CT to CBCT (rigid) and lung CT phases (deformable).

Importing this package is quick: SimpleITK and torch load when something first needs them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import InputError

if TYPE_CHECKING:
    from .api.breathing import register_4dct
    from .api.course import register_course
    from .api.inputs import inspect, read_landmarks, read_volume
    from .api.pairs import register_deformable, register_rigid
    from .batch.run import run_batch
    from .results.breath import Breath
    from .results.course import Course
    from .results.registration import Registration

__version__ = "0.1.0"
__all__ = [
    "Breath",
    "Course",
    "InputError",
    "Registration",
    "inspect",
    "read_landmarks",
    "read_volume",
    "register_4dct",
    "register_course",
    "register_deformable",
    "register_rigid",
    "run_batch",
]

_HOMES = {
    **dict.fromkeys(("inspect", "read_landmarks", "read_volume"), "api.inputs"),
    **dict.fromkeys(("register_deformable", "register_rigid"), "api.pairs"),
    "register_4dct": "api.breathing",
    "register_course": "api.course",
    "run_batch": "batch.run",
    "Course": "results.course",
    "Breath": "results.breath",
    "Registration": "results.registration",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
