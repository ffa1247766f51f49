import json

import numpy as np
import pytest
import SimpleITK as sitk

import DLRegistrationLib as dlr
from DLRegistrationLib.io.volumes import image_of
from Testing.support import random_volume

POINTS = [[1.5, -2, 300], [4, 5, 6]]
FCSV = "# Markups fiducial file version = 4.11\n# CoordinateSystem = {}\n# columns = id,x,y,z,ow,label\n{}"


def markups(system, points):
    listed = [{"position": point} for point in points]
    return json.dumps({"markups": [{"coordinateSystem": system, "controlPoints": listed}]})


FORMS = {
    "lps.mrk.json": markups("LPS", POINTS),
    "ras.mrk.json": markups("RAS", [[-1.5, 2, 300], [-4, -5, 6]]),
    "lps.fcsv": FCSV.format("LPS", '1,1.5,-2,300,0,"a, b"\n2,4,5,6,0,c\n'),
    "ras.fcsv": FCSV.format(0, "1,-1.5,2,300,0,a\n\n2,-4,-5,6,0,c\n"),
    "elastix.txt": "point\n2\n1.5 -2 300\n4 5 6\n",
    "typed.txt": "My landmarks, day 1\r\n\r\nPOINT\r\n2\r\n1,5;-2;300\r\n;;\r\n4;5;6\r\n",
    "commas.txt": "Point,,\n2,,\n1.5, -2, 3e2\n4,5,6,\n",
    "outputpoints.txt": "".join(
        f"Point\t0\t; InputPoint = [ 0 0 0 ]\t; OutputPoint = [ {x} {y} {z} ]\n" for x, y, z in POINTS
    ),
    "axes.csv": "x_L_mm,y_P_mm,z_S_mm\n1.5,-2,300\n4,5,6",
    "spaces.txt": "Points as x y z in the CT\nX  Y  Z\n1.5  -2 300\n4 5 6\n",
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_points(tmp_path, name):
    (tmp_path / name).write_text(FORMS[name], encoding="utf-8")
    np.testing.assert_array_equal(dlr.read_landmarks(tmp_path / name), POINTS)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("case1_300_T00_xyz.txt", "1\t3\t4\t\n14\t11\t9\t\n"),
        ("a.txt", "Title\n1,3,4\n\n14,11,9"),
        ("b.txt", "index\n2\n0 2 3\n13 10 8"),
    ],
)
def test_voxels_count_from_1_for_dirlab_and_from_0_for_elastix(tmp_path, name, text):
    image = image_of(random_volume(1))
    (tmp_path / name).write_text(text)
    expected = [sitk.Image.TransformIndexToPhysicalPoint(image, index) for index in ((0, 2, 3), (13, 10, 8))]
    np.testing.assert_allclose(dlr.read_landmarks(tmp_path / name, image), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1.5 -2 300", "no header line that says what its numbers are"),
        ("point\n3\n1 2 3\n4 5 6", "announces 3 points, and has 2"),
        ("point\n2\n1 2 3\n4 5", "line 4 is not three numbers"),
        ("1 2\n1 2 3", "line 1 is not three numbers"),
        ("n/a 2 3\n1 2 3", "line 1 is not three numbers"),
        ("1 2 3\n400 5 6", "outside its scan"),
        ('{"markups": []}', "not a Slicer markups file"),
        (FCSV.format("IJK", "1,1,2,3,0,a"), "LPS or RAS"),
    ],
)
def test_an_unclear_file_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "points.txt").write_text(text)
    with pytest.raises(dlr.InputError, match=message):
        dlr.read_landmarks(tmp_path / "points.txt", random_volume(0))
