import html
import os
import re
import subprocess

import pytest

import DLRegistrationLib as dlr
from Testing import exports
from Testing.exports import needs

NAME = "<script>document.title='hit'</script>^<img src=x>"


@pytest.fixture(scope="module")
def result(breaths, tmp_path_factory):
    """The tumour is drawn on both scans, and so is a ball that is 6 mm off on one of them."""
    folder, pair = tmp_path_factory.mktemp("drawn"), breaths["0%"]
    for name, volume, tumour_mm in (
        ("exhale", pair.moving, (-72, 25, -15)),
        ("inhale", pair.fixed, (-73.2, 24.1, -24.3)),
    ):
        images = exports.images_of_volume(volume, False, PatientName=NAME, SeriesDescription="<b>4D</b>")
        heights_mm = exports.heights_of(images)
        rois = {
            "=GTV<i>": exports.ball(tumour_mm, 12, heights_mm),
            "Off": exports.ball((6 * (name == "inhale"), 62, 20), 8, heights_mm),
        }
        exports.write_images(images, folder / name)
        exports.save(exports.structure_set(images, rois), folder / name / "rs")
    landmarks = pair.moving_points_mm, pair.fixed_points_mm
    return dlr.register_deformable(folder / "exhale", folder / "inhale", landmarks=landmarks, both_ways=True)


def rows(page):
    found = ([html.unescape(cell) for cell in re.findall(r"<td[^>]*>(.*?)</td>", row)] for row in page.split("<tr>"))
    return {row[0]: row[1:] for row in found if row}


def report(result, folder, **options):
    result.save(folder, dicom=False, **options)
    return (folder / "report.html").read_text(encoding="utf-8")


def test_each_measure_stands_against_its_tolerance(result, tmp_path):
    found = rows(report(result, tmp_path))
    passed = "Target registration error", "Dice, =GTV<i>", "Mean distance to agreement, =GTV<i>", "Inverse consistency"
    assert [found[name][2] for name in (*passed, "Jacobian determinant, in the body")] == ["pass"] * 5
    assert found[passed[0]][0].startswith(f"Mean {result.landmark_errors_mm().mean():.2f}")
    assert 0.02 < float(found[passed[3]][0].split()[1].strip(",")) < 2
    # Two balls of radius 8, 6 mm apart.
    assert (float(found["Dice, Off"][0]), found["Dice, Off"][2]) == (
        pytest.approx(1 - 3 * 6 / 32 + (6 / 8) ** 3 / 16, abs=0.05),
        "FAIL",
    )


def test_without_evidence_nothing_passes_and_on_request_nobody_is_named(rigid_result, result, tmp_path):
    outcomes = [row[2] for row in rows(report(rigid_result, tmp_path / "a")).values() if len(row) == 3]
    assert (outcomes.count("not assessed"), outcomes.count("pass")) == (4, 0)
    page = report(result, tmp_path / "b", anonymous=True)
    assert not re.search(r"SECRET|script|19600101|4D<|4D&|1\.2\.826", re.sub(r"base64,[^\"]*", "", page))


@needs("chromium")
def test_a_browser_shows_names_as_text_and_prints_it(result, tmp_path):
    report(result, tmp_path)
    browser = ["chromium", "--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]
    browser += ["--disable-component-update", f"--user-data-dir={tmp_path / 'profile'}"]
    browser += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    address = (tmp_path / "report.html").as_uri()
    page = subprocess.run([*browser, "--dump-dom", address], capture_output=True, text=True, check=True).stdout
    assert "<title>Deformable registration</title>" in page
    assert rows(page)["Patient"][0].startswith(NAME.replace("^", " "))
    assert not re.search(r"<script|<i>|(src|href)=\"(?!data:)", page)
    assert all(words in page for words in ("no medical device", "Signature", "Aligned everywhere"))
    subprocess.run([*browser, f"--print-to-pdf={tmp_path / 'a.pdf'}", address], capture_output=True, check=True)
    printed = (tmp_path / "a.pdf").read_bytes()
    assert 1 <= len(re.findall(rb"/Type\s*/Page\b", printed)) <= 3
    assert b"/Image" in printed
