"""The ways in which a model can register a case."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from DLRegistrationLib.compute.fields import field_value, then_rigid
from DLRegistrationLib.compute.image import Image
from DLRegistrationLib.geometry import Field, Rigid, Volume
from DLRegistrationLib.networks.generator import CycleGenerator, FlowGenerator
from DLRegistrationLib.networks.loading import shared_network
from DLRegistrationLib.registration.chest import lungs_of
from DLRegistrationLib.registration.deformable import NETWORK_LEVELS_ALONE
from DLRegistrationLib.registration.lung_network import lung_crop, network_field, single_pass_field
from DLRegistrationLib.registration.overlap import Sight
from DLRegistrationLib.registration.preprocessing import prepare
from DLRegistrationLib.registration.rigid_network import NetworkViews

from .alignment import header_start
from .board import REGISTER

MODES = {
    "network": "the network by itself, from the headers, as in the papers",
    "no-refine": "as dlreg --no-refine",
    "full": "as dlreg",
}
NO_MODEL = "refinement"


@dataclass
class Contest:
    """One pair, with what all methods share."""

    kind: str
    fixed_volume: Volume
    moving_volume: Volume
    device: torch.device
    focus: str

    def __post_init__(self) -> None:
        self.fixed, self.moving = (
            prepare(volume, torch.device("cpu")) for volume in (self.fixed_volume, self.moving_volume)
        )
        self.start = header_start(self.fixed, self.moving)

    @cached_property
    def lungs(self) -> Volume:
        return lungs_of(self.fixed.base)

    def box_mm(self) -> np.ndarray:
        """The corners of the papers' crops: the CBCT's field, or the lungs and 24 pixels."""
        if self.kind == "rigid":
            return self.start.inverse()(self.moving.base.grid.corners_mm())
        return lung_crop(self.fixed.base.grid, self.lungs, float(self.fixed.volume.grid.spacing_mm[0]), 1).corners_mm()

    def register(self, model: Path | None, mode: str) -> Rigid | Field:
        network = shared_network(model, self.device) if model else None
        if mode != "network" or network is None:
            options = {"focus": self.focus} if self.kind == "rigid" else {}
            return REGISTER[self.kind](
                self.fixed_volume, self.moving_volume, network, refine=mode != "no-refine", **options
            ).fixed_to_moving
        fixed, moving = (prepare(volume, self.device) for volume in (self.fixed_volume, self.moving_volume))
        if not isinstance(network, CycleGenerator | FlowGenerator):
            return NetworkViews(network, fixed, moving).first_estimate(self.start)
        moving = moving.carried(self.start.inverse())
        if isinstance(network, CycleGenerator):
            field = single_pass_field(network, fixed, moving, self.lungs)
        else:
            everywhere = Image(torch.ones_like(moving.base.values), moving.base.grid)
            field = network_field(network, fixed, Sight(moving.base, everywhere), NETWORK_LEVELS_ALONE, both_ways=True)
        return field_value(then_rigid(field, self.start))
