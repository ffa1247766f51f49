import numpy as np
import pytest
import SimpleITK as sitk

import DLRegistrationLib as dlr
from DLRegistrationLib.geometry import Grid, Rigid, Volume
from DLRegistrationLib.io.volumes import image_of
from DLRegistrationLib.phantoms import chest_pair, head_pair
from Testing import courses, exports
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


@pytest.fixture(scope="session")
def head_dicom(head, tmp_path_factory):
    """An export with a planning CT, its RT objects, a CBCT, and an online match that is 2 mm off."""
    folder = tmp_path_factory.mktemp("export")
    ct, cbct = exports.head_export(head, folder)
    truth = Rigid.fitted(head.fixed_points_mm, head.moving_points_mm, np.ones(len(head.fixed_points_mm)))
    online = Rigid(translation_mm=np.array([0, 2.0, 0])).after(truth)
    exports.save(exports.rigid_reg(ct, cbct, [online.inverse().matrix]), folder / "online")
    return folder


@pytest.fixture(scope="session")
def breaths():
    """Pairs that share their moving scan, the exhale, by the label of their fixed scan."""
    grid = Grid.centred((130, 100, 90), (2.3, 2.3, 2.5), (0, 0, 0))
    return {label: chest_pair(mm, grid, grid) for label, mm in {"0%": 16, "25%": 9, "75%": 7}.items()}


@pytest.fixture(scope="session")
def breath_dicom(breaths, tmp_path_factory):
    """Four phases and an average. The tumour is drawn on exhale, which has the plan and its dose."""
    folder, exhale = tmp_path_factory.mktemp("4dct"), breaths["0%"].moving
    volumes = {label: pair.fixed for label, pair in breaths.items()} | {"Average 0-75%": exhale, "50%": exhale}
    for number, (label, volume) in enumerate(volumes.items()):
        images = exports.images_of_volume(volume, False, SeriesNumber=number, SeriesDescription=f"Lung T={label}")
        exports.write_images(images, folder / str(number))
    drawn = exports.structure_set(
        images, {"GTV": exports.ball((-72, 25, -15), 12, exports.heights_of(images))}, {"GTV": "GTV"}
    )
    planned = exports.plan(drawn, (-72, 25, -15))
    dose = exports.dose(planned, Grid.centred((30, 30, 40), 3, (-72, 25, -15)), exports.sloping_gray)
    for dataset in (drawn, planned, dose):
        exports.save(dataset, folder / dataset.Modality)
    return folder


@pytest.fixture(scope="session")
def course_dicom(tmp_path_factory):
    return courses.write_course(tmp_path_factory.mktemp("course"))
