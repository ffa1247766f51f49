import re
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from Testing.exports import write_series
from Testing.support import images_of

ROOT = Path(__file__).resolve().parents[2]


def test_the_python_example_runs_and_is_right(head, chest, breath_dicom, tmp_path, monkeypatch):
    (tmp_path / "4dct").symlink_to(breath_dicom)
    monkeypatch.chdir(tmp_path)
    write_series(head.fixed, tmp_path / "ct")
    images = [images_of(head)[1], *images_of(chest)]
    for name, image in zip(("cbct.nrrd", "inhale.nii.gz", "exhale.nii.gz"), images, strict=True):
        sitk.WriteImage(image, name)
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/usage.md").read_text(encoding="utf-8"), re.DOTALL)
    names = {}
    exec(example, names)
    truth = np.linalg.lstsq(np.c_[head.fixed_points_mm, np.ones(len(head.fixed_points_mm))], head.moving_points_mm)[0]
    np.testing.assert_allclose(names["in_cbct"], [10, -20, 30, 1] @ truth, atol=0.2)
    assert (tmp_path / "fraction-1" / "result.json").exists()
