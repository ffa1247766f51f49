"""Reading CT series."""

import io
import logging
import shutil
import subprocess
import zipfile
from dataclasses import replace

import highdicom
import numpy as np
import PIL.Image
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

import DLRegistrationLib as dlr
from DLRegistrationLib.geometry import Grid, Rigid, Volume
from DLRegistrationLib.io.volumes import image_of
from DLRegistrationLib.phantoms import head_pair
from Testing import exports
from Testing.exports import images_of_volume, needs, save, write_images, write_series
from Testing.support import distances, random_volume


def whole_hu(seed, size=(14, 11, 9)):
    volume = random_volume(seed, size)
    return Volume(volume.voxels.round().clip(-1500, 1500), volume.grid)


def assert_same(read, volume):
    read, expected = read.canonical(), volume.canonical()
    np.testing.assert_array_equal(read.voxels, expected.voxels)
    np.testing.assert_allclose(read.grid.points_mm(), expected.grid.points_mm(), atol=1e-3)


def messy(volume, folder):
    paths = write_series(volume, folder / "a" / "b")
    paths[1].rename(folder / "elsewhere.txt")
    shutil.copy(paths[2], folder / "copy of a slice")
    (folder / "cut copy").write_bytes(paths[3].read_bytes()[:-50])
    (folder / "notes.txt").write_text("no DICOM")
    (folder / "empty").touch()
    scout = images_of_volume(whole_hu(5), ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    write_images(scout[:2], folder / "scout")
    save(exports.new(uid.MRImageStorage, "MR"), folder / "mr")
    save(exports.new(uid.SecondaryCaptureImageStorage, "CT", Rows=4), folder / "dose report")
    return folder


def zipped(volume, folder):
    return shutil.make_archive(folder / "export", "zip", messy(volume, folder / "files"))


def converted(*command):
    def write(volume, folder):
        for path in write_series(volume, folder):
            subprocess.run([*command, path, path], check=True)
        return folder

    return write


def jpeg_2000(volume, folder):
    for one in images_of_volume(volume):
        PIL.Image.fromarray(one.pixel_array).save(stream := io.BytesIO(), "JPEG2000", no_jp2=True)
        one.PixelData, one.file_meta.TransferSyntaxUID = encapsulate([stream.getvalue()]), uid.JPEG2000Lossless
        write_images([one], folder)
    return folder


def enhanced(volume, folder):
    return save(exports.enhanced(images_of_volume(volume)), folder / "one file")


def enhanced_and_packed(volume, folder):
    whole = exports.enhanced(images_of_volume(volume))
    whole.compress(uid.JPEGLSLossless)
    return save(whole, folder / "one file").parent


def by_highdicom(volume, folder):
    images = images_of_volume(
        volume, ReferringPhysicianName="", Manufacturer="", ContentDate="20260101", ContentTime="0900"
    )
    return save(highdicom.legacy.LegacyConvertedEnhancedCTImage(images, "1.2.4", 1, "1.2.5", 1), folder / "legacy")


def twelve_bits_signed(volume, folder):
    for one, plane in zip(images_of_volume(volume), volume.voxels, strict=True):
        one.set_pixel_data(plane.astype(np.int16), "MONOCHROME2", 12)
        one.PixelData = (plane.astype(np.int16) & 0x0FFF | 0x4000).tobytes()
        one.RescaleSlope, one.RescaleIntercept = 1, 0
        write_images([one], folder)
    return folder


def exported_twice(volume, folder):
    for name in "ab":
        write_series(volume, folder / name, SeriesInstanceUID="1.2.9")
    return folder


FORMS = {
    "messy": messy,
    "zip": zipped,
    "JPEG 2000": jpeg_2000,
    "enhanced": enhanced,
    "enhanced JPEG-LS": enhanced_and_packed,
    "legacy converted": by_highdicom,
    "12 bits": twelve_bits_signed,
    "exported twice": exported_twice,
}
CONVERTED = {
    "JPEG lossless": ("dcmcjpeg",),
    "JPEG-LS": ("dcmcjpls",),
    "RLE": ("dcmcrle",),
    "big endian": ("dcmconv", "+tb"),
    "deflated": ("dcmconv", "+td"),
    "no preamble": ("dcmconv", "+ti", "-F"),
}
ALL_FORMS = [pytest.param(write, id=name) for name, write in FORMS.items()] + [
    pytest.param(converted(*command), id=name, marks=needs(command[0])) for name, command in CONVERTED.items()
]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("write", ALL_FORMS)
def test_every_form_has_the_right_hu_at_the_right_place(tmp_path, write, seed):
    volume = whole_hu(seed, (40, 33, 7))
    assert_same(dlr.read_volume(write(volume, tmp_path)), volume)


@pytest.mark.parametrize(("value", "limit"), [(65535, None), (0, None), (10, 20), (2000, None)])
def test_padding_becomes_air_but_tissue_of_the_same_value_stays(tmp_path, value, limit):
    volume = whole_hu(0)
    volume.voxels[:, 4:7, 4:7], volume.voxels[:, 5, 5] = 99, 0
    volume.voxels[:, :3] = volume.voxels[:, -1] = volume.voxels[:, :, 0] = volume.voxels[:, :, -1] = 7
    images = images_of_volume(volume, varied=False)
    for one in images:
        stored = one.pixel_array.copy()
        stored[:2] = value + 5 * bool(limit)
        one.PixelData = stored.tobytes()
        one.add_new("PixelPaddingValue", "US", value)
        if limit:
            one.add_new("PixelPaddingRangeLimit", "US", limit)
    write_images(images, tmp_path)
    volume.voxels[:, :2] = -1000
    assert_same(dlr.read_volume(tmp_path), volume)


def test_values_beyond_16_bits_are_kept(tmp_path):
    volume = whole_hu(0)
    volume.voxels[5, 2, 2] = 60000
    write_series(volume, tmp_path, varied=False)
    assert_same(dlr.read_volume(tmp_path), volume)


STEPS_MM = {
    "tilted": [3] * 12,
    "uneven": [2] * 6 + [4] * 6,
    "thick ends": [5] * 4 + [3.75] + [2.5] * 8 + [3.75] + [5] * 3,
    "wandering": [2.0, 2.4, 1.9, 2.6, 2.2, 2.0, 2.5],
}


@pytest.mark.parametrize("tilt_deg", [0, 17])
@pytest.mark.parametrize("steps_mm", STEPS_MM.values(), ids=STEPS_MM)
def test_tilted_and_uneven_slices_are_resampled_from_their_true_places(tmp_path, steps_mm, tilt_deg):
    grid = Grid((30, 40, 1), (1.1, 0.9, 1), (-200, 100, 700), Rigid.about((0, 0, 0), (tilt_deg, 0, 0)).rotation)
    positions_mm = grid.origin_mm + np.cumsum([0, *steps_mm])[:, None] * [0, 0, 1]

    def hu(points_mm):
        return (points_mm - grid.origin_mm) @ [5, -11, 17]

    planes = hu(grid.points_mm()[0] - grid.origin_mm + positions_mm[:, None, None])
    write_images(exports.images_at(planes, positions_mm, grid), tmp_path)
    read = dlr.read_volume(tmp_path)
    middle = np.s_[:, read.grid.size[1] // 2, :]
    np.testing.assert_allclose(read.voxels[middle], hu(read.grid.points_mm())[middle], atol=0.51)
    assert read.grid.holds(positions_mm[:-1]).all()


def truncate(path, keep):
    path.write_bytes(path.read_bytes()[:keep])


def edit(path, **tags):
    one = pydicom.dcmread(path)
    one.update(tags)
    one.save_as(path)


def unlink(paths, *numbers):
    for number in numbers:
        paths[number].unlink()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda paths: unlink(paths, 4), "missing slices between z"),
        (lambda paths: unlink(paths, 1), "missing"),
        (lambda paths: unlink(paths, 18), "missing"),
        (lambda paths: unlink(paths, 4, 6), "missing"),
        (lambda paths: unlink(paths, 4, 5, 7), "missing"),
        (lambda paths: unlink(paths, *range(3, 16, 2)), "missing"),
        (lambda paths: unlink(paths, *range(1, 20)), "single 2D slice"),
        (lambda paths: unlink(paths, *range(20)), "no DICOM CT slices"),
        (lambda paths: truncate(paths[3], -100), "IM4 is damaged or incomplete"),
        (lambda paths: edit(paths[0], Rows=5), "damaged"),
        (lambda paths: edit(paths[0], ImagePositionPatient=None), "IM1 is damaged"),
        (
            lambda paths: edit(paths[0], ImagePositionPatient=pydicom.dcmread(paths[1]).ImagePositionPatient),
            "one position",
        ),
        (lambda paths: write_series(whole_hu(1), paths[0].parent / "other"), r"2 CT series.*scan1 \(.*scan2 \("),
        (lambda paths: write_series(whole_hu(1), paths[0].parent / "other", PatientID="SECRET-2"), "of 2 patients"),
    ],
)
def test_a_series_that_cannot_be_placed_is_refused_without_naming_the_patient(tmp_path, damage, message):
    damage(write_series(whole_hu(0, (14, 11, 20)), tmp_path, varied=False))
    with pytest.raises(dlr.InputError, match=message) as raised:
        dlr.read_volume(tmp_path)
    assert "SECRET" not in str(raised.value) + dlr.inspect(tmp_path)


def test_a_last_slice_cut_anywhere_is_noticed(tmp_path):
    last = write_series(whole_hu(0), tmp_path)[-1]
    content = last.read_bytes()
    for keep in (0, 60, *range(132, len(content), 7)):
        last.write_bytes(content[:keep])
        with pytest.raises(dlr.InputError, match="damaged"):
            dlr.read_volume(tmp_path)


def test_a_cut_zip_and_a_lone_slice_are_explained(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(path := write_series(whole_hu(0), tmp_path / "ct")[0])
    truncate(tmp_path / "a.zip", -40)
    for source, message in ((tmp_path / "a.zip", "zip is damaged"), (path, "give the series' folder")):
        with pytest.raises(dlr.InputError, match=message):
            dlr.read_volume(source)


@pytest.mark.parametrize("word", ["scan2", "SCAN2", 12, "soft"])
def test_a_series_is_chosen_by_any_of_its_names(tmp_path, word):
    write_series(whole_hu(0), tmp_path / "a", SeriesNumber=1, SeriesDescription="Bone 12")
    write_series(whole_hu(1), tmp_path / "b", SeriesNumber=12, SeriesDescription="Neck Soft")
    assert_same(dlr.read_volume(tmp_path, series=word), whole_hu(1))


def test_no_header_value_reaches_a_log(tmp_path, caplog, recwarn):
    for path in write_series(whole_hu(0), tmp_path, SpecificCharacterSet="ISO_IR 100"):
        path.write_bytes(path.read_bytes().replace(b"ISO_IR 100", b"SECRET 100"))
    with caplog.at_level(logging.DEBUG):
        assert dlr.read_volume(tmp_path).identity["PatientName"] == "SECRET^"
    assert "SECRET" not in caplog.text + str([str(warning.message) for warning in recwarn])


@pytest.fixture(scope="module")
def fine_head():
    """Slices thin enough for other slices to be cut from them."""
    pair = head_pair(ct_grid=Grid.centred((120, 130, 200), (2, 2, 1.25), (0, -10, -10)))
    pair = replace(pair, fixed=Volume(pair.fixed.voxels.clip(-1500, 1500), pair.fixed.grid))
    return pair, dlr.register_rigid(image_of(pair.fixed), image_of(pair.moving)).fixed_to_moving


def lying(position):
    def write(volume, folder):
        x, y = exports.COSINES[position]
        grid = Grid.centred(volume.grid.size, volume.grid.spacing_mm, volume.grid.centre_mm, np.diag([x, y, 1]))
        write_series(Volume(volume.voxels[:, ::y, ::x], grid), folder, PatientPosition=position)
        return folder

    return write


def recut(tilt_deg, steps_mm):
    def write(volume, folder):
        turn = Rigid.about((0, 0, 0), (tilt_deg, 0, 0)).rotation
        grid = Grid.centred((120, 140, 1), 2, (0, -10, volume.grid.origin_mm[2]), turn)
        positions_mm = grid.origin_mm + np.cumsum([0, *steps_mm])[:, None] * [0, 0, 1]
        write_images(exports.images_at(exports.scanned(volume, grid, positions_mm), positions_mm, grid), folder)
        return folder

    return write


def padded(volume, folder):
    images = images_of_volume(volume, varied=False)
    for one in images:
        outside = np.hypot(*(np.indices((130, 120)) - np.reshape([64.5, 59.5], (2, 1, 1)))) > 72
        one.PixelData = np.where(outside, 65535, one.pixel_array).astype(np.uint16).tobytes()
        one.add_new("PixelPaddingValue", "US", 65535)
    return write_images(images, folder)[0].parent


OTHERWISE_CUT = {
    **{position: lying(position) for position in exports.COSINES},
    "padded": padded,
    "tilted": recut(12, [1.25] * 199),
    "uneven": recut(0, [2.5] * 30 + [1.25] * 80 + [2.5] * 29),
    "zip": zipped,
    "enhanced JPEG-LS": enhanced_and_packed,
}


@pytest.mark.parametrize("write", OTHERWISE_CUT.values(), ids=OTHERWISE_CUT)
def test_a_phantom_registers_alike_in_every_form(fine_head, tmp_path, write):
    pair, expected = fine_head
    found = dlr.register_rigid(write(pair.fixed, tmp_path), image_of(pair.moving)).fixed_to_moving
    assert distances(found(pair.fixed_points_mm), expected(pair.fixed_points_mm)).max() < 0.1
