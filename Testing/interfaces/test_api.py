import gc
import subprocess
import sys
import weakref

import numpy as np
import pytest
import SimpleITK as sitk

import DLRegistrationLib as dlr
from DLRegistrationLib.geometry import Grid, Volume
from DLRegistrationLib.io.volumes import image_of
from Testing.support import errors_mm, images_of, random_grid, with_header_moved


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import DLRegistrationLib.cli", "numpy"),
        ("import DLRegistrationLib as dlr; dlr.read_volume, dlr.Registration, dlr.register_rigid", "torch"),
    ],
)
def test_heavy_packages_load_only_when_needed(code, absent):
    command = [sys.executable, "-c", f"{code}; import sys; print('{absent}' in sys.modules)"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip() == "False"


def test_a_run_reports_progress_repeats_exactly_and_leaves_its_inputs_alone(head):
    images, reports = images_of(head), []
    hashes = [sitk.Hash(image) for image in images]
    first = dlr.register_rigid(*images, device="cpu", progress=lambda done, text: reports.append(done))
    assert first.to_sitk().GetParameters() == dlr.register_rigid(*images, device="cpu").to_sitk().GetParameters()
    assert [sitk.Hash(image) for image in images] == hashes
    assert reports == sorted(reports)
    assert (reports[0], reports[-1]) == (0, 1)


@pytest.mark.parametrize(("option", "value"), [("focus", "feet"), ("device", "tpu")])
def test_an_unknown_choice_is_named(head, option, value):
    with pytest.raises(dlr.InputError, match=f"{option} must be one of .* not '{value}'"):
        dlr.register_rigid(*images_of(head), **{option: value})


@pytest.mark.parametrize(("spacing_mm", "message"), [(0.002, "too thin"), (2000, "limits")])
def test_a_spacing_in_the_wrong_unit_is_refused(head, spacing_mm, message):
    ct, cbct = images_of(head)
    cbct.SetSpacing([spacing_mm] * 3)
    with pytest.raises(dlr.InputError, match=message):
        dlr.register_rigid(ct, cbct)


def test_a_mask_outside_the_fixed_scan_is_refused(head):
    ct, cbct = images_of(head)
    with pytest.raises(dlr.InputError, match="outside the fixed scan"):
        dlr.register_rigid(ct, cbct, roi=with_header_moved(ct > 0, (0, 0, 0), (0, 0, 900))[0])


def test_nan_voxels_count_as_air(head):
    cbct = Volume(np.where(head.moving.voxels == -1000, np.nan, head.moving.voxels), head.moving.grid)
    assert errors_mm(dlr.register_rigid(image_of(head.fixed), image_of(cbct)), head).mean() < 0.2


@pytest.mark.parametrize("register", ["register_rigid", "register_deformable"])
@pytest.mark.parametrize("seed", range(12))
def test_any_readable_pair_gives_a_finite_transform_and_nonsense_is_never_ok(tmp_path, register, seed):
    rng = np.random.default_rng(seed)

    def nonsense():
        size = rng.choice([4, 5, 9, 30], 3)
        grid = Grid(
            size, np.maximum(rng.uniform(0.6, 12, 3), 16 / size), rng.normal(0, 200, 3), random_grid(seed).direction
        )
        speck = np.full(grid.shape, -1000.0)
        speck[tuple(rng.integers(grid.shape))] = 500
        return image_of(
            Volume([rng.normal(0, 500, grid.shape), speck, rng.integers(0, 3, grid.shape)][rng.integers(3)], grid)
        )

    result = getattr(dlr, register)(nonsense(), nonsense(), refine=seed % 3 > 0)
    result.save(tmp_path)
    assert result.verdict != "ok"
    assert np.isfinite(result.to_sitk().GetParameters()).all()
    assert np.isfinite(list(result.evidence.values())).all()


@pytest.mark.parametrize(("kind", "phantom"), [("rigid", "head"), ("deformable", "chest")])
def test_a_dropped_result_frees_its_scans_at_once(request, tmp_path, kind, phantom):
    """A batch or the worker would otherwise hold them until the collector happens to run."""
    gc.disable()
    try:
        result = getattr(dlr, f"register_{kind}")(*images_of(request.getfixturevalue(phantom)))
        result.save(tmp_path)
        watched = [weakref.ref(volume.voxels) for volume in (result.fixed, result.moving, result.warped_volume)]
        del result
        assert [reference() is None for reference in watched] == [True] * 3
    finally:
        gc.enable()


def test_a_scan_keeps_its_voxels_when_the_users_image_is_changed_or_freed(head):
    image = image_of(head.fixed)
    scan = dlr.read_volume(image)
    image[0, 0, 0] = 1234
    image += 7
    np.testing.assert_array_equal(scan.voxels, head.fixed.voxels)
    del image
    gc.collect()
    np.testing.assert_array_equal(scan.voxels, head.fixed.voxels)
