"""From a model file to a network."""

from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from ..catalogue import ModelCard, read_card
from ..errors import InputError
from .generator import CycleGenerator, FlowGenerator
from .pose import VTN, ACSwinNet, AttentionReg, ConvNet, PoseNetwork
from .voting import VotingSwinNet

RigidNetwork = VotingSwinNet | PoseNetwork
Generator = FlowGenerator | CycleGenerator
Network = RigidNetwork | Generator

_NETWORKS: dict[str, dict[str, type[Network]]] = {
    "rigid": {
        "voting": VotingSwinNet,
        "acswinnet": ACSwinNet,
        "vtn": VTN,
        "convnet": ConvNet,
        "attention-reg": AttentionReg,
    },
    "deformable": {"flow": FlowGenerator, "cycle": CycleGenerator},
}


def build_network(card: ModelCard) -> Network:
    """An untrained network of the card's architecture. One that names no network has its kind's first."""
    known, arguments = _NETWORKS[card.kind], dict(card.architecture)
    return _channels_last(known[arguments.pop("network", next(iter(known)))](**arguments))


def _channels_last(network: Network) -> Network:
    return network.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]


def read_network(path: Path) -> Network:
    card = read_card(path)
    try:
        with torch.device("meta"):  # so that no random weights are drawn only to be thrown away
            network = build_network(card)
        network.load_state_dict({name: values.float() for name, values in load_file(path).items()}, assign=True)
    except SafetensorError as error:
        raise InputError(f"{path} is damaged: its weights cannot be read.") from error
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"The weights in {path} do not fit the architecture that it names.") from error
    if not all(np.isfinite(weights.detach().numpy()).all() for weights in network.parameters()):
        raise InputError(f"The weights in {path} are not all finite numbers.")
    return _channels_last(network)


def shared_network(path: Path, device: torch.device) -> Network:
    """The network for inference, kept for later calls until its file changes."""
    return _kept(path.resolve(), path.stat().st_mtime_ns, device)


@lru_cache(maxsize=4)
def _kept(path: Path, changed_ns: int, device: torch.device) -> Network:
    return read_network(path).to(device).eval().requires_grad_(False)


def device_of(network: Network | None) -> torch.device:
    return next(network.parameters()).device if network else torch.device("cpu")
