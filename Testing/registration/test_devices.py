import re

import pytest
import torch

import DLRegistrationLib as dlr
from DLRegistrationLib.compute import device as devices
from DLRegistrationLib.networks import loading
from Testing.support import distances, errors_mm, images_of, mapped

jobs = pytest.mark.parametrize(("kind", "phantom"), [("rigid", "head"), ("deformable", "chest")])


@jobs
def test_every_tensor_is_made_on_the_chosen_device(request, kind, phantom):
    pair, register = request.getfixturevalue(phantom), getattr(dlr, f"register_{kind}")
    with torch.device("meta"):  # a tensor made without naming its device would land here, and fail
        result = register(*images_of(pair), device="cpu")
    assert errors_mm(result, pair).mean() < 0.5


@jobs
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_agrees_with_the_cpu(request, kind, phantom):
    pair, register = request.getfixturevalue(phantom), getattr(dlr, f"register_{kind}")
    found = [mapped(register(*images_of(pair), device=d).to_sitk(), pair.fixed_points_mm) for d in ("cpu", "cuda")]
    assert distances(*found).mean() < 0.05


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (torch.OutOfMemoryError("CUDA out of memory."), "ran out of memory"),
        (RuntimeError("cuFFT error: CUFFT_ALLOC_FAILED"), "ran out of memory"),
        (RuntimeError("CUDA error: no kernel image\nmore"), r"failed \(CUDA error: no kernel image\)"),
    ],
)
def test_a_gpu_that_fails_in_mid_run_means_the_cpu_unless_it_was_asked_for(head, monkeypatch, error, cause):
    real = loading.shared_network

    def failing(path, device):
        if device.type == "cuda":
            raise error
        return real(path, device)

    monkeypatch.setattr(devices, "_why_no_gpu", lambda: None)
    monkeypatch.setattr(loading, "shared_network", failing)
    result = dlr.register_rigid(*images_of(head))
    assert (result.device, result.verdict) == ("cpu", "ok")
    assert re.search(cause, result.record()["device_note"])
    with pytest.raises(dlr.InputError, match=cause):
        dlr.register_rigid(*images_of(head), device="cuda")
