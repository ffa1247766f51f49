import numpy as np
import pytest

from DLRegistrationLib import InputError
from DLRegistrationLib.io.landmarks import read_points


def read(tmp_path, content):
    path = tmp_path / "points.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_points(path, "fixed")


@pytest.mark.parametrize(
    "text",
    [
        "group,x,y,z\nhead,1.5,-2,300\nTotal,1.5,-2,300",
        "\ufeffGroup;X;Y;Z\r\nHead;1,5;-2;300\r\n;;;\r\n",
        "Landmarks, day 1\n\n X (mm) \tY [mm]\tz_mm\tgroup\t\n\n1.5\t\N{MINUS SIGN}2\t3e2\thead\t\n# checked\n",
        'sep=,\nz, y, x, group, note\n300, -2, "1,5", head, "a, b"\nz, y, x, group, note',
        "label,r,a,s,group\nF-1,-1.5,2,300,head",
        "group|Fixed X|fixed-y|fixed_z|moving_x|moving_y|moving_z\nhead|+1.5|-2|300.|7|8|9",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    points_mm, groups = read(tmp_path, text)
    np.testing.assert_array_equal(points_mm, [[1.5, -2, 300]])
    assert groups == ["head"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x;y;z\n1.5;2;1,234", "line 2: '1,234' in the column z"),
        ("x,y,z\n1,5,2,5,3,5", "more cells than the header"),
        ("x,y,z\n1,2", "'' in the column z"),
        ("x,y,z\n1,2,nan", "not a plain number"),
        ("x,y,z,X\n1,2,3,4", "'x' twice"),
        ("x,y,z\n", "no rows"),
        ("1,2,3", "no header line"),
        ("x,y,z\n1,2,3".encode("utf-16"), "UTF-8"),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)
