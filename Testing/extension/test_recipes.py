import re

import numpy as np
import SimpleITK as sitk
import slicer

from DLRegistrationLib.io.volumes import image_of
from Testing.application.nodes import RAS, markups_node, sequence_node
from Testing.application.session import ROOT
from Testing.exports import write_series
from Testing.support import distances


def test_the_consoles_recipes_run_and_are_right(app, head, breath, tmp_path, monkeypatch, course_dicom):
    (tmp_path / "course").symlink_to(course_dicom)
    monkeypatch.chdir(tmp_path)
    write_series(head.fixed, tmp_path / "plan")
    sitk.WriteImage(image_of(head.moving), "cbct.nrrd")
    sequence_node([breath[0].fixed, breath[0].moving], "4DCT")
    markups_node(head.fixed_points_mm[:5], "On CT")
    on_cbct = markups_node(head.moving_points_mm[:5], "On CBCT")
    app.scene.AddNewNodeByClass("vtkMRMLMarkupsROINode", "Box").SetSize(120, 120, 80)
    names = {"slicer": slicer, "getNode": slicer.util.getNode}
    for recipe in re.findall(r"```python\n(.*?)```", (ROOT / "docs/console.md").read_text(encoding="utf-8"), re.DOTALL):
        exec(recipe, names)
    names["task"].result()
    shown_mm = slicer.util.arrayFromMarkupsControlPoints(on_cbct, world=True) * RAS
    assert distances(shown_mm, head.fixed_points_mm[:5]).max() < 0.3
    assert max(slicer.util.arrayFromTableColumn(names["errors"], "After, mm")) < 0.3
    assert np.median(slicer.util.arrayFromVolume(names["ratios"])[30:50, 30:45, 15:30]) > 1.05
    assert [result.verdict for result in names["logic"].results()] == ["ok"] * 5
    assert (tmp_path / "fraction-1/transform.h5").exists()
