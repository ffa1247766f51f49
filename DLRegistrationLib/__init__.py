"""Registration of radiotherapy scans: head-neck CT to CBCT (rigid) and lung CT phases (deformable).

Importing this package is quick: SimpleITK and torch load when something first needs them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import InputError

if TYPE_CHECKING:
    from .api import read_volume, register_deformable, register_rigid
    from .results import Registration

__version__ = "0.1.0"
__all__ = ["InputError", "Registration", "read_volume", "register_deformable", "register_rigid"]

_HOMES = {"register_rigid": "api", "register_deformable": "api", "read_volume": "api", "Registration": "results"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
