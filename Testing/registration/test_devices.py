import copy
import re

import pytest
import torch

import DLRegistrationLib as dlr
from DLRegistrationLib.compute import device as devices
from DLRegistrationLib.compute.image import Image
from DLRegistrationLib.compute.sampling import TallImage
from DLRegistrationLib.networks import loading
from DLRegistrationLib.registration import deformable, lung_network, rigid_refinement
from DLRegistrationLib.registration.cells import Cells
from DLRegistrationLib.registration.field_refinement import FieldLevel, FixedSide
from DLRegistrationLib.registration.overlap import Sight
from DLRegistrationLib.registration.preprocessing import Scan
from Testing.support import distances, errors_mm, images_of, mapped

jobs = pytest.mark.parametrize(("kind", "phantom"), [("rigid", "head"), ("deformable", "chest")])


@jobs
def test_every_tensor_is_made_on_the_chosen_device(request, monkeypatch, kind, phantom):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)  # the default device does not reach a second lane
    pair, register = request.getfixturevalue(phantom), getattr(dlr, f"register_{kind}")
    with torch.device("meta"):  # a tensor made without naming its device would land here, and fail
        result = register(*images_of(pair), device="cpu")
    assert errors_mm(result, pair).mean() < 0.5


def on_meta(value):
    """The same tensors, wherever they lie within the value, without their numbers: reading one back now raises."""
    if isinstance(value, torch.Tensor):
        return value.to("meta")
    if isinstance(value, Image | TallImage | Cells | FixedSide | FieldLevel | Scan | Sight | rigid_refinement._Edges):
        value = copy.copy(value)
        vars(value).update({name: on_meta(part) for name, part in vars(value).items()})
    return value


@pytest.mark.parametrize(
    ("owner", "loop"), [(rigid_refinement._Edges, "round"), (FieldLevel, "refine"), (deformable, "network_field")]
)
def test_the_loops_read_nothing_back_from_the_device(breaths, monkeypatch, owner, loop):
    real, calls = getattr(owner, loop), []
    monkeypatch.setattr(owner, loop, lambda *arguments: calls.append(arguments) or real(*arguments))
    dlr.register_deformable(*images_of(breaths["0%"]), quick=True, device="cpu")
    arguments = [copy.deepcopy(a).to("meta") if isinstance(a, torch.nn.Module) else on_meta(a) for a in calls[0]]
    with torch.inference_mode():
        found = real(*arguments)
    assert (found.values if isinstance(found, Image) else found[0]).is_meta


def test_the_generator_in_half_precision_ends_at_the_same_field(breaths, monkeypatch):
    pair, found = breaths["0%"], []
    for half_on in ((), ("cpu",)):
        monkeypatch.setattr(lung_network, "_HALF_ON", half_on)
        result = dlr.register_deformable(*images_of(pair), quick=True, device="cpu")
        found.append(mapped(result.to_sitk(), pair.fixed_points_mm))
    assert 0 < distances(*found).mean() < 0.01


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
