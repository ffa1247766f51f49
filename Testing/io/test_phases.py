"""Finding and ordering a 4DCT's phases."""

import numpy as np
import pytest
import SimpleITK as sitk

from DLRegistrationLib import InputError
from DLRegistrationLib.anatomy.breathing import lung_volumes_ml, thinned_for_lungs
from DLRegistrationLib.clinic.cycle import cycle_doubts, outwards
from DLRegistrationLib.geometry import Grid, Volume
from DLRegistrationLib.io.breaths import find_phases, phase_named
from DLRegistrationLib.io.volumes import image_of
from Testing import exports

TIMES = [0, 25, 50, 75]
AMPLITUDES = ["0% In", "20% In", "100% In", "100% Ex", "80% Ex", "10% Ex"]
VENDORS = {
    "GE": ([f"ASIR 40% T={p}%,PR={p - 5}% -> {p + 4}%" for p in TIMES], [f"{p}%" for p in TIMES]),
    "Siemens": ([f"Resp 3.0 Qr40 S3 {p}%" for p in TIMES], [f"{p}%" for p in TIMES]),
    "trigger": ([f"TRIGGER_DELAY {p}%" for p in TIMES], [f"{p}%" for p in TIMES]),
    "amplitude": ([f"Thorax 2.0 B30f {a}" for a in AMPLITUDES], AMPLITUDES),
    "Philips": ([f"P4^P100^S30{p}^I000{p}, Gated, {p}.0%A" for p in TIMES], [f"{p}.0%" for p in TIMES]),
}
OTHERS = ["Average CT 0-90%", "t-MIP 50%", "Ave-IP(10) 0%-90%", "MinIP", "Free breathing", "DIBH 80%", "Thorax"]


def marked(number):
    return Volume(np.full((4, 5, 6), number), Grid((6, 5, 4), 5, 0))


def write(folder, descriptions, first=0, **tags):
    for n, text in enumerate(descriptions, first):
        exports.write_series(marked(n), folder / str(n), SeriesDescription=text, SeriesNumber=90 - n, **tags)


def found(folder, **options):
    phases = find_phases(folder, **options).ordered
    return [phase.label for phase in phases], [round(phase.read().voxels.mean()) for phase in phases]


@pytest.mark.parametrize(("descriptions", "labels"), VENDORS.values(), ids=VENDORS)
def test_each_vendors_series_are_ordered_and_the_rest_left_out(tmp_path, descriptions, labels):
    write(tmp_path, descriptions + OTHERS)
    assert found(tmp_path) == (labels, list(range(len(labels))))
    assert len(find_phases(tmp_path).left_out) == len(OTHERS)


@pytest.mark.parametrize(
    ("tags", "labels"),
    [
        (lambda n: {"NominalPercentageOfRespiratoryPhase": float(TIMES[n])}, [f"{p}%" for p in TIMES]),
        (lambda n: {"ImageComments": f"T={TIMES[n]}%"}, [f"{p}%" for p in TIMES]),
        (lambda n: {"TemporalPositionIdentifier": 8 + n}, [f"7.{n}: 4D" for n in (1, 2, 3, 4)]),
        (lambda n: {}, [f"7.{n}: 4D" for n in (1, 2, 3, 4)]),
    ],
    ids=["tag", "comment", "temporal position", "numbers alone"],
)
def test_one_series_can_hold_all_phases(tmp_path, tags, labels):
    for n in range(4):
        images = exports.images_of_volume(marked(n), SeriesInstanceUID="1.5", SeriesDescription="4D", **tags(n))
        for one in images:
            one.InstanceNumber += 4 * n
        exports.write_images(images, tmp_path)
    assert found(tmp_path) == (labels, [0, 1, 2, 3])


def test_one_enhanced_file_can_hold_all_phases(tmp_path):
    images = [one for n in range(4) for one in exports.images_of_volume(marked(n))]
    path = exports.save(exports.enhanced(images, np.repeat(TIMES, 4)), tmp_path / "4d")
    assert found(path) == ([f"{p}%" for p in TIMES], [0, 1, 2, 3])


def test_the_tag_outranks_the_description_and_100_percent_repeats_0(tmp_path):
    for n, percent in enumerate((0, 50, 100)):
        write(tmp_path, ["Recon 40%"], n, NominalPercentageOfRespiratoryPhase=float(percent))
    assert found(tmp_path) == (["0%", "50%"], [0, 1])


@pytest.mark.parametrize(
    ("text", "tags"),
    [
        ("Qr40 iMAR {}%", {}),
        ("Qr59 {}%", {}),
        ("Qr40 {}%", {"FrameOfReferenceUID": "1.7"}),
        ("Qr40 {}%", {"PatientID": "B"}),
    ],
    ids=str,
)
def test_two_4dcts_are_offered_and_never_mixed(tmp_path, text, tags):
    write(tmp_path, [f"Qr40 {p}%" for p in TIMES])
    write(tmp_path, [text.format(p) for p in TIMES], 4, **tags)
    with pytest.raises(InputError, match=r"2 4DCTs\. Choose one with --series: scan"):
        find_phases(tmp_path)
    assert found(tmp_path, series=85)[1] == [4, 5, 6, 7]


def test_a_phase_that_is_there_twice_or_lacks_a_slice_asks_for_the_order(tmp_path):
    write(tmp_path, ["0%", "50%", "50%", "75%"])
    with pytest.raises(InputError, match=r"twice.*--phases"):
        find_phases(tmp_path)
    assert found(tmp_path, order=["75", "scan2", "0%"]) == (["75%", "50%", "0%"], [3, 2, 0])
    write(tmp_path / "cut", ["0%", "50%"])
    (tmp_path / "cut/1/IM1").unlink()
    with pytest.raises(InputError, match="50% is missing slices"):
        find_phases(tmp_path / "cut")


def test_volume_files_go_by_their_numbers(tmp_path):
    for n, name in enumerate(["ct_2", "ct_9", "ct_10", "ct_avg", "lung_mask"]):
        sitk.WriteImage(image_of(marked(n)), tmp_path / f"{name}.nii.gz")
    assert found(tmp_path) == (["ct_2", "ct_9", "ct_10"], [0, 1, 2])


def test_a_label_is_matched_whole():
    assert [phase_named(AMPLITUDES, word) for word in ("0% in", "100 ex", "10%Ex")] == [0, 3, 5]
    assert [phase_named(["0.0%", "50.0%"], word) for word in (50, "T=50%", "00")] == [1, 1, 0]
    with pytest.raises(InputError, match="none of the phases"):
        phase_named(AMPLITUDES, "0% Ex")


@pytest.mark.parametrize("count", range(2, 9))
def test_every_phase_comes_after_its_neighbour(count):
    for reference in range(count):
        done = [reference]
        for number, neighbour in outwards(count, reference):
            assert neighbour in done
            assert (number - neighbour) % count in (1, count - 1)
            done.append(number)
        assert sorted(done) == list(range(count))


@pytest.mark.parametrize(
    ("labels", "volumes_ml", "words"),
    [
        ("0% 25% 50% 75%", (40, 36, 33, 35), ""),
        ("0% 20% 40% 80%", (40, 36, 33, 35), "gap between 40% and 80%"),
        ("0% 25% 50% 75%", (33, 36, 40, 35), "against what the labels say"),
        ("0% 25% 50% 75%", (40, 33, 38, 34), "more than once"),
    ],
)
def test_doubts_about_a_cycle(labels, volumes_ml, words):
    doubts = cycle_doubts(labels.split(), np.multiply(volumes_ml, 100))
    assert [words in doubt for doubt in doubts] == [True] * bool(words)


def test_a_short_phase_does_not_pass_for_exhale(chest):
    short = Volume(chest.fixed.voxels[:70], chest.fixed.grid.box((0, 0, 0), (170, 125, 70)))
    inhale_ml, exhale_ml = lung_volumes_ml([thinned_for_lungs(short), thinned_for_lungs(chest.moving)])
    assert inhale_ml > 1.05 * exhale_ml
