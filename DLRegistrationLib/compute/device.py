"""The choice between the CPU and a GPU."""

import shutil

import torch

from ..errors import InputError


def choose_device(name: str) -> tuple[torch.device, str]:
    """The device for one of DEVICES, and why a GPU is passed over, if one is. Auto takes the GPU if it works."""
    if name == "cpu":
        return torch.device("cpu"), ""
    cause = _why_no_gpu()
    if cause is None:
        return torch.device("cuda"), ""
    if not cause and name == "auto":
        return torch.device("cpu"), ""
    return without_gpu(name, f"The GPU cannot be used: {cause or 'none was found'}")


def without_gpu(name: str, cause: str) -> tuple[torch.device, str]:
    """The CPU and a note, unless the GPU was asked for."""
    if name == "cuda":
        raise InputError(f"{cause}. Choose the device auto or cpu.")
    return torch.device("cpu"), f"{cause}. The CPU is used instead."


def _why_no_gpu() -> str | None:
    """None if the GPU works, and no text if there is none."""
    if not torch.cuda.is_available():
        if not shutil.which("nvidia-smi"):
            return ""
        if torch.version.cuda is None:
            return "this PyTorch is built for the CPU only"
        return f"NVIDIA's driver finds no GPU, or is too old for CUDA {torch.version.cuda}"
    try:
        # A card that this torch has no kernels for still counts as available, so try it.
        torch.ones(1, device="cuda").sum().item()
    except (RuntimeError, AssertionError) as error:
        return str(error).strip().splitlines()[0].rstrip(".")
    return None
