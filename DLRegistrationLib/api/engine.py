"""A model on a device. Where the GPU fails, the CPU takes over."""

import os
import re
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..catalogue import DEFAULT_MODELS, find_model, read_card
from ..options import DEVICES
from ..results.finding import Finding
from .inputs import check_choice

if TYPE_CHECKING:
    from ..registration.verdict import Outcome

Model = str | os.PathLike[str] | None


class Engine:
    def __init__(self, kind: str, model: Model, device: str) -> None:
        check_choice("device", device, DEVICES)
        self._wanted, self._model = device, find_model(DEFAULT_MODELS[kind] if model is None else model, kind)
        self._chosen: tuple[Any, str] | None = None

    def run(self, register: Callable[[Any], "Outcome"], options: dict[str, Any], began: float) -> Finding:
        """`register` is given the network. `began` is when the reading began, by `time.perf_counter`."""
        from ..compute.device import choose_device, without_gpu
        from ..networks.loading import shared_network

        while True:
            device, note = self._chosen = self._chosen or choose_device(self._wanted)
            try:
                network, started = shared_network(self._model, device), time.perf_counter()
                outcome = register(network)
                break
            except RuntimeError as error:
                # cuBLAS, cuDNN and cuFFT report a full card as errors of their own.
                if device.type == "cpu":
                    raise
                full = re.search("out of memory|ALLOC_FAILED", str(error))
                cause = "The GPU ran out of memory" if full else f"The GPU failed ({str(error).splitlines()[0]})"
                self._chosen = without_gpu(self._wanted, cause)
        ended = time.perf_counter()
        return Finding(
            verdict=outcome.verdict,
            reasons=[doubt.reason for doubt in outcome.doubts],
            evidence=outcome.evidence,
            model=read_card(self._model).name,
            device=device.type,
            device_note=note,
            options=options,
            seconds={"registration": ended - started, "total": ended - began},
            fixed_to_moving=outcome.fixed_to_moving,
            centre_mm=outcome.centre_mm,
            local_match=outcome.local_match,
        )
