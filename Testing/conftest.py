import numpy as np
import pytest
import SimpleITK as sitk

import DLRegistrationLib as dlr
from DLRegistrationLib.geometry import Grid, Rigid, Volume
from DLRegistrationLib.io.volumes import image_of
from DLRegistrationLib.phantoms import chest_pair, head_pair
from Testing.support import ball_labels, images_of
from training.train import train


@pytest.fixture(scope="session")
def head():
    return head_pair()


@pytest.fixture(scope="session")
def chest():
    return chest_pair()


@pytest.fixture(scope="session")
def rigid_result(head):
    return dlr.register_rigid(*images_of(head))


@pytest.fixture(scope="session")
def deformable_result(chest):
    return dlr.register_deformable(*images_of(chest))


@pytest.fixture(scope="session")
def head_manifest(tmp_path_factory):
    """Three pairs with labels on the CT, and landmarks. The last CBCT is in coordinates of its own."""
    folder, lines = tmp_path_factory.mktemp("clinic"), ["patient,fixed,moving,fixed_labels,fixed_points,moving_points"]
    ct_grid = Grid.centred((110, 120, 90), (2.5, 2.5, 3), (0, -10, -10))
    for number, far_mm in enumerate((0, 0, 400)):
        error = Rigid.about((0, -15, -15), (number, -2, 1), (3, 4 - 3 * number, -5))
        pair = head_pair(error, ct_grid, Grid.centred((110, 110, 70), (2.3, 2.3, 2.5), (0, -15, -15)))
        away = Rigid(translation_mm=np.array([0.0, far_mm, 0]))
        volumes = pair.fixed, Volume(pair.moving.voxels, away.carry(pair.moving.grid)), ball_labels(ct_grid, Rigid())
        names = [f"SECRET{number} {name}" for name in ("ct.nrrd", "cbct.nrrd", "labels.nrrd", "ct.csv", "cbct.csv")]
        for volume, name in zip(volumes, names, strict=False):
            sitk.WriteImage(image_of(volume), folder / name)
        for points_mm, name in zip((pair.fixed_points_mm, away(pair.moving_points_mm)), names[3:], strict=True):
            np.savetxt(folder / name, points_mm[:10], delimiter=",", header="x,y,z", comments="")
        lines.append(",".join([f"SECRET{number}", *names]))
    (folder / "pairs.csv").write_text("\n".join(lines))
    return folder / "pairs.csv"


@pytest.fixture(scope="session")
def tuned(head_manifest, tmp_path_factory):
    """The shipped rigid model, fine-tuned on those pairs."""
    out = tmp_path_factory.mktemp("tuned") / "clinic.safetensors"
    train("head-neck", out, head_manifest, start="head-neck", steps=5, device="cpu")
    return out
