"""Curves and pictures for TensorBoard, if that is installed. The pictures show a phantom, never a patient."""

from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from torch import nn

from DLRegistrationLib.geometry import Grid
from DLRegistrationLib.phantoms import PhantomPair, chest_pair, head_pair
from DLRegistrationLib.registration import deformable, rigid
from DLRegistrationLib.registration.verdict import Outcome

REGISTER: dict[str, Callable[..., Outcome]] = {"rigid": rigid.register, "deformable": deformable.register}
_PLANES = {"rigid": [[0, 0, 1], [1, 0, 0], [0, -1, 0]], "deformable": [[1, 0, 0], [0, 0, 1], [0, -1, 0]]}


@cache
def phantom(kind: str) -> PhantomPair:
    return head_pair() if kind == "rigid" else chest_pair()


class Board:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._writer = None
        if find_spec("tensorboard"):
            from torch.utils.tensorboard import SummaryWriter

            self._writer = SummaryWriter(str(folder))

    def curves(self, stage: str, step: int, values: dict[str, float]) -> None:
        if self._writer:
            for name, value in values.items():
                self._writer.add_scalar(f"{stage}/{name}", value, step)
            self._writer.flush()

    def picture(self, kind: str, network: nn.Module, step: int) -> None:
        """The fusion before, and after registration without refinement."""
        if not self._writer:
            return
        pair = phantom(kind)
        found = REGISTER[kind](pair.fixed, pair.moving, network, refine=False).fixed_to_moving
        points_mm = Grid.centred((200, 200, 1), 1.5, 0, _PLANES[kind]).points_mm()[0]
        places = (pair.fixed, points_mm), (pair.moving, points_mm), (pair.moving, found(points_mm))
        fixed, before, after = (scan.grid.interpolate(scan.voxels[..., None], where) for scan, where in places)
        hu = np.hstack([np.dstack([fixed, moving, fixed]) for moving in (before, after)])
        self._writer.add_image("phantom/before and after", ((hu + 1000) / 2000).clip(0, 1), step, dataformats="HWC")
        self.curves("phantom", step, {"error, mm": pair.mean_error_mm(found)})
