import csv
import json
from datetime import datetime

import numpy as np
import pydicom
import pytest

import DLRegistrationLib as dlr
from DLRegistrationLib.cli import main
from DLRegistrationLib.io.online import read_online
from Testing.courses import COURSE, ONLINE_ERROR

SET_UP = np.delete(list(COURSE.values()), 1, 0)


@pytest.fixture(scope="module")
def out(course_dicom, tmp_path_factory):
    out = tmp_path_factory.mktemp("course result")
    assert main(["course", str(course_dicom), "--out", str(out)]) == 0
    return out


def values(shift):
    return list(shift.values())


def test_each_cbct_is_in_date_order_with_both_matches(out):
    record = json.loads((out / "result.json").read_text())
    folders = ["fraction01", "fraction01-verification1", "fraction02", "fraction03", "fraction04"]
    assert [scan["folder"] for scan in record["scans"]] == folders
    assert all((out / folder / "dicom-export/registration.dcm").exists() for folder in folders)
    np.testing.assert_allclose([values(scan["ours"]) for scan in record["scans"]], list(COURSE.values()), atol=0.15)
    set_up = [scan for scan in record["scans"] if not scan["is_verification"]]
    np.testing.assert_allclose([values(scan["online"]) for scan in set_up], SET_UP + ONLINE_ERROR, atol=1e-3)
    np.testing.assert_allclose(values(record["errors"]["difference"]["systematic"]), -ONLINE_ERROR, atol=0.1)
    np.testing.assert_allclose(values(record["errors"]["ours"]["systematic"]), SET_UP.mean(0), atol=0.1)
    np.testing.assert_allclose(values(record["errors"]["ours"]["random"]), SET_UP.std(0, ddof=1), atol=0.1)
    with (out / "course.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert (rows[1]["Date"], rows[1]["Match"], rows[1]["Lateral, mm"], rows[4]["Lateral, mm"]) == (
        "2026-02-02 09:00",
        "online",
        "2.00",
        "",
    )
    assert (out / "trend-shifts.png").exists()


def test_the_summed_dose_shows_what_the_online_matches_left(out):
    """Each moved the patient 1 mm too far towards the gantry, where the dose is 0.2 Gy higher."""
    with (out / "dose.csv").open(encoding="utf-8-sig") as file:
        before, after = (float(row["Mean, Gy"]) for row in list(csv.DictReader(file))[:2])
    assert (before, after - before) == (pytest.approx(55, abs=0.05), pytest.approx(0.2, abs=0.03))
    assert len(pydicom.dcmread(out / "dicom-export/accumulated-dose.dcm").ReferencedSpatialRegistrationSequence) == 5


def test_a_table_takes_the_place_of_the_reg_objects(course_dicom, tmp_path):
    (tmp_path / "xvi.csv").write_text("Date;Time;Lat (cm);Long (cm);Vert (cm)\n04.02.2026;15:32;0,1;-0,1;0,4")
    course = dlr.register_course(course_dicom, online=tmp_path / "xvi.csv", weights=[0, 0, 0, 1], dof=3)
    assert [entry.online for entry in course.entries] == [None] * 4 + [(1, -1, 4, 0, 0, 0)]
    assert course.dose.table["Mean, Gy"][1] == pytest.approx(55, abs=0.1)


SCANS = [
    (datetime(2026, 2, 3, 9), 1),
    (datetime(2026, 2, 3, 9, 10), 1),
    (datetime(2026, 3, 2, 14), 2),
    (datetime(2026, 3, 13, 8), 3),
]


@pytest.mark.parametrize(
    "text",
    [
        "fraction,lateral_mm,longitudinal_mm,vertical_mm,yaw_deg\n1,1,-2,3,-1\n3,0,0,5,0\nMean,0.5,-1,4,0",
        "Shifts\n\nDATE\tLat [cm]\tLng [cm]\tVrt [cm]\tYaw (°)\n"
        "2026-03-13\t0\t0\t0.5\t0\n2026-02-03\t0.1\t-0.2\t0.3\t359",
        "Date,Lateral (mm),Longitudinal (mm),Vertical (mm),yaw\n2/3/2026 8:58 AM,1,-2,3,-1\n3/13/2026 8:00 AM,0,0,5,0",
        "Date;Lat mm;Long mm;Vert mm;Yaw;Roll\n03.02.26;1;-2;3;-1\n;;;;\n13 Mar 2026;0;0;5;0",
    ],
)
def test_a_table_of_online_shifts_reads_the_same_however_it_was_typed(tmp_path, text):
    (tmp_path / "a.csv").write_text(text, encoding="utf-8")
    first, *others, last = read_online(tmp_path / "a.csv", SCANS)
    assert (first, others, last) == (pytest.approx((1, -2, 3, -1, 0, 0)), [None, None], (0, 0, 5, 0, 0, 0))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fraction,lat,long,vert\n1,1,2,3", "mm or cm"),
        ("date,lat mm,long mm,vert mm\n02/03/2026,1,2,3", "day or the month first"),
        ("date,lat mm,long mm,vert mm\n2026-01-01,1,2,3", "line 2 belongs to no CBCT"),
        ("fraction,lat cm,long cm,vert cm\n1,999.5,2,3", "not couch readings"),
        ("fraction,lat mm,long mm,vert mm,Rtn\n1,1,2,3,4", "depends on the machine"),
        ("fraction,lat mm,long mm,vert mm\n2,1,2,3\n2,1,2,3", "line 3 belongs to no CBCT that has no row yet"),
    ],
)
def test_an_unclear_table_is_refused(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(dlr.InputError, match=message):
        read_online(tmp_path / "a.csv", SCANS)
