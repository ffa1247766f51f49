import pytest
import torch

import DLRegistrationLib as dlr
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
