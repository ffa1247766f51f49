"""The choice between the CPU and a GPU."""

import logging

import torch

from ..errors import InputError


def choose_device(name: str) -> torch.device:
    """The device for one of DEVICES. With auto it is the GPU if that works, and otherwise the CPU."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    try:
        # A card that this torch has no kernels for still counts as available, so try it.
        torch.ones(1, device="cuda").sum().item()
    except (RuntimeError, AssertionError) as error:
        cause = f"The GPU cannot be used: {str(error).strip().splitlines()[0].rstrip('.')}."
        if name == "cuda":
            raise InputError(f"{cause} Choose the device auto or cpu.") from error
        logging.getLogger(__name__).warning("%s Using the CPU.", cause)
        return torch.device("cpu")
    return torch.device("cuda")
