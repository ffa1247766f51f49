"""Vendors' files, and the test files of pydicom, against their own headers."""

import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from scipy import ndimage

import DLRegistrationLib as dlr
from DLRegistrationLib.geometry.outlines import signed_area
from DLRegistrationLib.io.dicom.doses import read_dose
from DLRegistrationLib.io.dicom.export import Export
from DLRegistrationLib.io.dicom.pixels import read_hu
from DLRegistrationLib.io.dicom.plans import read_plan
from DLRegistrationLib.io.dicom.registrations import read_match
from DLRegistrationLib.io.dicom.structure_sets import read_structures
from Testing.exports import needs
from Testing.support import DATA, needs_data

PYDICOM = Path(pydicom.__file__).parent / "data" / "test_files"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def vendors(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vendors")
    for path in (DATA / "dicom").glob("*.tar.xz"):
        with tarfile.open(path) as archive:
            archive.extractall(folder, filter="data")
    return folder


def hu_of(image):
    hu = image.pixel_array * float(image.get("RescaleSlope", 1)) + float(image.get("RescaleIntercept", 0))
    return np.where(image.pixel_array == image.get("PixelPaddingValue"), -1000, hu)


def pixel_points(image):
    along, down = np.reshape(image.ImageOrientationPatient, (2, 3)).astype(float)
    rows, columns = np.indices((image.Rows, image.Columns))[..., None]
    return (
        np.array(image.ImagePositionPatient)
        + columns * along * image.PixelSpacing[1]
        + rows * down * image.PixelSpacing[0]
    )


def slices_in(folder):
    return [image for path in folder.iterdir() if (image := pydicom.dcmread(path, force=True)).get("Modality") == "CT"]


def assert_every_voxel_is_where_its_header_says(folder):
    read = dlr.read_volume(folder)
    for image in slices_in(folder):
        indices = read.grid.lps_to_index(pixel_points(image))
        assert (np.abs(indices - indices.round()) * read.grid.spacing_mm).max() < 0.01
        np.testing.assert_array_equal(read.voxels[tuple(indices.round().astype(int).T[::-1])].T, hu_of(image))


@needs_data
@pytest.mark.parametrize("name", ["pancreas/ct", "pancreas/cbct", "oncentra-phantom"])
def test_vendors_series(vendors, name):
    assert_every_voxel_is_where_its_header_says(vendors / name)


def test_pydicoms_series():
    assert_every_voxel_is_where_its_header_says(PYDICOM / "dicomdirtests/98892001/CT5N")
    with pytest.raises(dlr.InputError, match="missing slices"):
        dlr.read_volume(PYDICOM / "dicomdirtests/77654033/CT2")
    assert "of the modality MR" in dlr.inspect(PYDICOM / "dicomdirtests")


@needs_data
def test_each_voxel_of_the_tilted_series_lies_between_the_two_slices_that_its_headers_put_around_it(vendors):
    read = dlr.read_volume(vendors / "ge-tilt")
    images = sorted(slices_in(vendors / "ge-tilt"), key=lambda image: image.ImagePositionPatient[2])
    along, down = np.reshape(images[0].ImageOrientationPatient, (2, 3)).astype(float)
    middle = np.s_[:, 150:-150:7, 50:-50:7]
    points_mm, heights_mm, values = read.grid.points_mm()[middle].reshape(-1, 3), [], []
    for image in images:
        offsets_mm = points_mm - np.array(image.ImagePositionPatient)
        heights_mm.append(-offsets_mm @ np.cross(along, down))
        values.append(
            ndimage.map_coordinates(hu_of(image), [down, along] @ offsets_mm.T / image.PixelSpacing[0], order=1)
        )
    expected = [np.interp(0, *column) for column in zip(np.transpose(heights_mm), np.transpose(values), strict=True)]
    assert np.std(expected) > 300
    np.testing.assert_allclose(read.voxels[middle].ravel(), expected, atol=1)


def assert_decodes_but_is_no_scan(path, expected):
    (series,) = Export(path).series
    np.testing.assert_allclose(read_hu(series.slices)[0], expected, atol=1 if series.is_lossy else 0)
    with pytest.raises(dlr.InputError, match="single 2D slice"):
        dlr.read_volume(path)


@needs_data
@pytest.mark.parametrize(
    "name",
    [
        *("breast-plan/ct-slice", "raystation-head/ct-slice", "varian/cbct-slice", "compressed/rle"),
        "compressed/jpeg2000-lossy",
        pytest.param("compressed/jpeg-lossless", marks=needs("dcmdjpeg")),
    ],
)
def test_vendors_lone_slices(vendors, tmp_path, name):
    path = plain = vendors / f"{name}.dcm"
    if name.endswith("lossless"):
        subprocess.run(["dcmdjpeg", path, plain := tmp_path / "plain"], check=True)
    assert_decodes_but_is_no_scan(path, hu_of(pydicom.dcmread(plain)))


@pytest.mark.parametrize("name", ["CT_small", "693_J2KI", "J2K_pixelrep_mismatch"])
def test_pydicoms_lone_slices(name):
    assert_decodes_but_is_no_scan(PYDICOM / f"{name}.dcm", hu_of(pydicom.dcmread(PYDICOM / f"{name}.dcm")))


def assert_structures_have_their_contours_volume(path):
    (one,) = Export(path).objects
    found, notes = one.read(lambda dataset: read_structures(dataset, None))
    dataset = pydicom.dcmread(path, force=True)
    assert (len(found), notes) == (len(dataset.StructureSetROISequence), [])
    drawn = {roi.ReferencedROINumber: roi.get("ContourSequence", []) for roi in dataset.ROIContourSequence}
    for structure, roi in zip(found, dataset.StructureSetROISequence, strict=True):
        contours = [np.reshape(c.ContourData, (-1, 3)).astype(float) for c in drawn[roi.ROINumber]]
        heights = np.unique([round(c[0, 2], 1) for c in contours])
        assert (structure.depth is not None) == any(len(contour) > 2 for contour in contours)
        if len(heights) == len(contours) > 3:  # no holes
            area_mm2 = sum(abs(signed_area(contour[:, :2])) for contour in contours)
            assert structure.volume_ml == pytest.approx(area_mm2 * np.median(np.diff(heights)) / 1000, rel=0.03)


def assert_dose_is_where_its_header_says(path):
    (one,) = Export(path).objects
    found, dataset = one.read(read_dose).values, pydicom.dcmread(path)
    frames = dataset.pixel_array.reshape(-1, dataset.Rows, dataset.Columns) * dataset.DoseGridScaling
    for frame, offset_mm in zip(frames, dataset.GridFrameOffsetVector, strict=False):
        values = found.grid.interpolate(found.voxels[..., None], pixel_points(dataset) + np.array([0, 0, offset_mm]))
        np.testing.assert_allclose(values[..., 0], frame, atol=1e-5)


@needs_data
def test_every_rt_object_of_the_vendors_loads(vendors):
    export = Export(vendors)
    assert [len(export.of_modality(kind)) for kind in ("RTSTRUCT", "RTPLAN", "RTDOSE", "REG")] == [6, 4, 4, 2]
    for one in export.of_modality("RTSTRUCT"):
        assert_structures_have_their_contours_volume(one.place.path)
    for one in export.of_modality("RTDOSE"):
        assert_dose_is_where_its_header_says(one.place.path)
    for one in export.of_modality("RTPLAN"):
        found, beam = one.read(read_plan), one.header.BeamSequence[0]
        assert found.positions == ("HFS",)
        np.testing.assert_allclose(found.isocentres_mm[0], beam.ControlPointSequence[0].IsocenterPosition)
    for one in export.of_modality("REG"):
        stored = one.header.RegistrationSequence[1].MatrixRegistrationSequence[0].MatrixSequence[0]
        found = one.read(read_match).placements[1].registered_to_source.inverse().matrix
        np.testing.assert_allclose(found.ravel(), stored.FrameOfReferenceTransformationMatrix, atol=1e-4)
    records = dlr.read_volume(vendors / "oncentra-phantom").records
    assert (len(records.structures), len(records.plans), len(records.doses), records.notes) == (7, 1, 4, [])
    assert dlr.read_volume(vendors / "pancreas", series="aligned").records.structures[0].name == "Bowel_sm_CBCT"


def test_pydicoms_rt_objects():
    assert_structures_have_their_contours_volume(PYDICOM / "rtstruct.dcm")
    for name in ("", "_1frame", "_expb", "_expb_1frame", "_rle", "_rle_1frame"):
        assert_dose_is_where_its_header_says(PYDICOM / f"rtdose{name}.dcm")
    (plan,) = (one.read(read_plan) for one in Export(PYDICOM / "rtplan.dcm").objects)
    np.testing.assert_allclose(plan.isocentres_mm, [[235.711, 244.135, -724.978]], atol=1e-3)
    for name in ("ExplVR_LitEndNoMeta", "ExplVR_BigEndNoMeta"):
        assert len(Export(PYDICOM / f"{name}.dcm").of_modality("RTPLAN")) == 1
    for name in ("rtplan_truncated", "badVR"):
        assert "damaged or incomplete" in dlr.inspect(PYDICOM / f"{name}.dcm")


@needs_data
def test_a_vendors_series_equals_simpleitks(vendors):
    files = sorted(slices_in(vendors / "pancreas/ct"), key=lambda image: image.ImagePositionPatient[2])
    expected = sitk.ReadImage([image.filename for image in files])
    np.testing.assert_array_equal(dlr.read_volume(vendors / "pancreas/ct").voxels, sitk.GetArrayFromImage(expected))
