import numpy as np
import pytest
import SimpleITK as sitk

import DLRegistrationLib as dlr
from Testing.support import DATA, distances, mapped, needs_data, voxel_points, with_header_moved

pytestmark = needs_data


@pytest.mark.parametrize("seed", range(4))
def test_a_real_cbct_with_its_header_moved_by_20_mm_and_5_degrees_aligns_the_same(seed):
    ct, cbct = (sitk.ReadImage(DATA / f"real/pancreas/{name}.nii.gz") for name in ("ct", "cbct"))
    turn, shift = (v / np.linalg.norm(v) for v in np.random.default_rng(seed).normal(size=(2, 3)))
    moved, old_to_new = with_header_moved(cbct, 5 * turn, 20 * shift)
    unmoved_result, moved_result = dlr.register_rigid(ct, cbct), dlr.register_rigid(ct, moved)
    points = voxel_points(cbct)[20::10, 40:200:20, 40:200:20]
    expected = mapped(old_to_new, mapped(unmoved_result.to_sitk(), points))
    assert distances(mapped(moved_result.to_sitk(), points), expected).max() < 0.5
    assert moved_result.verdict == "check"
    assert "No head" in moved_result.reasons[0]


def test_real_breathing_is_followed_to_the_experts_landmarks():
    folder = DATA / "real/popi"
    inhale, exhale = (np.loadtxt(folder / f"{phase}.csv", delimiter=",", skiprows=1) for phase in (10, 60))
    result = dlr.register_deformable(folder / "10.nii.gz", folder / "60.nii.gz")
    assert result.verdict == "ok"
    assert distances(mapped(result.to_sitk(), inhale), exhale).mean() < 1.6


@pytest.mark.parametrize(
    ("register", "first", "second"),
    [
        ("register_rigid", "head-neck/test/kbp004", "head-neck/test/kbp015"),
        ("register_deformable", "chest/test/LUNG1-001", "chest/test/POPI-00"),
    ],
)
def test_two_patients_are_never_ok(register, first, second):
    assert getattr(dlr, register)(DATA / f"{first}.nii.gz", DATA / f"{second}.nii.gz").verdict != "ok"


@pytest.mark.parametrize("path", sorted(DATA.glob("chest/*/*.nii.gz")), ids=lambda path: path.name)
def test_no_head_is_found_in_a_chest(path):
    assert "No head" in dlr.register_rigid(path, path).reasons[0]


@pytest.mark.parametrize("turn_deg", [(0, 0, 0), (12, -8, 10), (-12, 10, 6)])
def test_the_head_is_found_in_a_full_resolution_ct_with_couch_and_mask(turn_deg):
    ct = sitk.ReadImage(DATA / "head-neck/test/cerr.nii.gz")
    result = dlr.register_rigid(ct, with_header_moved(ct[120:390, 130:400, :60], turn_deg, (20, 0, -10))[0])
    assert (result.verdict, result.reasons) == ("ok", [])
