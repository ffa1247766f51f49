"""The Python functions. Bad input is refused here, before torch is loaded."""

import os
import re
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .anatomy.tissue import AIR_HU
from .catalogue import DEFAULT_MODELS, find_model, read_card
from .errors import InputError
from .geometry import Volume
from .io.volumes import LoadedVolume, Source, read_named
from .options import DEVICES, FOCUSES, Progress, no_progress
from .results import Registration
from .steps import finish

if TYPE_CHECKING:
    from .registration.verdict import Outcome

Model = str | os.PathLike[str] | None

_FEWEST_VOXELS = 4
_SHORTEST_MM, _LONGEST_MM, _LARGEST_LITRES = 15, 2500, 1200


def read_volume(source: Source) -> LoadedVolume:
    """Read a NIfTI, NRRD or MetaImage file, a folder with one DICOM CT series, a SimpleITK image or a volume node."""
    return _read(source, "The image", AIR_HU)


def register_rigid(
    fixed: Source,
    moving: Source,
    *,
    focus: str = "head-first",
    roi: Source | None = None,
    bone_only: bool = False,
    refine: bool = True,
    model: Model = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> Registration:
    """Register a CBCT (`moving`) rigidly to its planning CT (`fixed`).

    `focus` is "head-first" (the head, heeding the neck), "head" (the skull alone) or "whole" (all tissue alike).
    `roi` replaces it: a mask in the fixed scan's space, on any grid, whose positive voxels are matched.
    `bone_only` leaves out what is not at or beside bone. In Slicer, scans and mask may be nodes.
    `refine=False` gives the network's own estimate. `progress` is called with the share done and a text.
    """
    _check_choice("focus", focus, FOCUSES)
    job = _Job("rigid", fixed, moving, model, device, progress)
    mask = None if roi is None else _read_mask(roi, job.fixed)
    from .registration.rigid import register

    options = {"focus": focus if mask is None else "roi", "bone_only": bool(bone_only), "refine": bool(refine)}
    return job.run(register, options, focus=focus, roi=mask, bone_only=bone_only, refine=refine)


def register_deformable(
    fixed: Source,
    moving: Source,
    *,
    refine: bool = True,
    model: Model = None,
    device: str = "auto",
    progress: Progress | None = None,
) -> Registration:
    """Register two chest CTs, such as two phases of a 4DCT, by a displacement field that covers `fixed`.

    The options are those of `register_rigid`.
    """
    job = _Job("deformable", fixed, moving, model, device, progress)
    from .registration.deformable import register

    return job.run(register, {"refine": bool(refine)}, refine=refine)


class _Job:
    """The checked inputs that both kinds of registration share."""

    def __init__(
        self, kind: str, fixed: Source, moving: Source, model: Model, device: str, progress: Progress | None
    ) -> None:
        self._began, self._device, self._progress = time.perf_counter(), device, progress or no_progress
        _check_choice("device", device, DEVICES)
        self._model = find_model(DEFAULT_MODELS[kind] if model is None else model, kind)
        self._progress(0.0, "Reading the scans")
        self.fixed, self.moving = _read_scan(fixed, "The fixed scan"), _read_scan(moving, "The moving scan")

    def run(self, register: Callable[..., "Outcome"], options: dict[str, Any], **arguments: Any) -> Registration:
        from .compute.device import choose_device, without_gpu
        from .networks.loading import shared_network

        device, note = choose_device(self._device)
        while True:
            try:
                network, began = shared_network(self._model, device), time.perf_counter()
                outcome = register(self.fixed, self.moving, network, progress=self._progress, **arguments)
                break
            except RuntimeError as error:
                # cuBLAS, cuDNN and cuFFT report a full card as errors of their own.
                if device.type == "cpu":
                    raise
                full = re.search("out of memory|ALLOC_FAILED", str(error))
                cause = "The GPU ran out of memory" if full else f"The GPU failed ({str(error).splitlines()[0]})"
                device, note = without_gpu(self._device, cause)
        ended = time.perf_counter()
        self._progress(1.0, "Registered")
        return Registration(
            verdict=outcome.verdict,
            reasons=[doubt.reason for doubt in outcome.doubts],
            evidence=outcome.evidence,
            model=read_card(self._model).name,
            device=device.type,
            device_note=note,
            options=options,
            seconds={"registration": ended - began, "total": ended - self._began},
            fixed_to_moving=outcome.fixed_to_moving,
            fixed=self.fixed,
            moving=self.moving,
            centre_mm=outcome.centre_mm,
        )


def _check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"The {name} must be one of {', '.join(choices)}, not {value!r}.")


def _is_node(source: Any) -> bool:
    return hasattr(source, "IsA") and bool(source.IsA("vtkMRMLNode"))


def _read(source: Source, role: str, outside: float) -> LoadedVolume:
    if _is_node(source):
        from .scene.scans import Scan

        shown = finish(Scan.of(source, role).displayed(outside))
        # A result keeps its scans, and the node's voxels can change afterwards.
        source = Volume(shown.voxels.copy(), shown.grid)
    return read_named(source, role, outside)


def _read_scan(source: Source, role: str) -> Volume:
    volume = _read(source, role, AIR_HU)
    grid = volume.grid
    name = f"{role} ({os.fspath(source)})" if isinstance(source, str | os.PathLike) else role
    extent = " x ".join(f"{side:.4g}" for side in grid.extent_mm)
    if grid.size.min() < _FEWEST_VOXELS or grid.extent_mm.min() < _SHORTEST_MM:
        raise InputError(
            f"{name} is too thin to register ({extent} mm): "
            f"each side needs {_FEWEST_VOXELS} voxels and {_SHORTEST_MM} mm."
        )
    if grid.extent_mm.max() > _LONGEST_MM or grid.extent_mm.prod() > _LARGEST_LITRES * 1e6:
        raise InputError(
            f"{name} spans {extent} mm; the limits are {_LONGEST_MM} mm a side and {_LARGEST_LITRES} litres. "
            "Is its spacing in millimetres?"
        )
    if not (_varies(volume.thinned(12).voxels) or _varies(volume.voxels)):
        raise InputError(f"{name} is empty: all its voxels have the same value, or none.")
    return volume


def _varies(voxels: np.ndarray) -> bool:
    return bool(np.fmin.reduce(voxels, None) < np.fmax.reduce(voxels, None))


def _read_mask(source: Source, fixed: Volume) -> Volume:
    if _is_node(source[0] if isinstance(source, tuple) else source):
        from .scene.regions import mask_of

        source = finish(mask_of(source))
    mask: Volume = read_named(source, "The region of interest", outside=0)
    if mask.voxels.min() < 0:
        raise InputError("The region of interest has negative values, so it is no mask. Give 0 outside and 1 inside.")
    mask = Volume(mask.voxels > 0, mask.grid)
    if not mask.voxels.any():
        raise InputError("The region of interest is empty: none of its voxels is above 0.")
    indices = fixed.grid.lps_to_index(mask.around(mask.bounds_mm()).grid.corners_mm())
    if (indices.max(0) < 0).any() or (indices.min(0) > fixed.grid.size - 1).any():
        raise InputError("The region of interest lies outside the fixed scan. Draw it on the fixed scan.")
    return mask
