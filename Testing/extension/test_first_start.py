"""Slicer without torch."""

import importlib.metadata
import os
import sys
import types
from pathlib import Path
from urllib.request import urlopen

import pytest

from DLRegistrationLib.panel import application, jobs
from Testing.application.nodes import volume_node
from Testing.application.user import User


@pytest.fixture
def bare(app, head, tmp_path, monkeypatch):
    """A user whose PythonSlicer finds neither package until the returned file is deleted."""
    hider = tmp_path / "sitecustomize.py"
    hider.write_text("import sys\nsys.modules['torch'] = sys.modules['safetensors'] = None\nprint('A site banner')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    jobs.worker.stop()
    volume_node(head.fixed, "CT"), volume_node(head.moving, "CBCT")
    user = User(app)
    user.wait()
    yield user, hider
    application.set_other_python("")
    user.leave()


def test_the_panel_explains_and_installs_without_touching_slicers_packages(app, bare, monkeypatch):
    user, hider = bare
    assert not user.find("installation section").collapsed
    assert "needs torch and safetensors" in user.reads("installation state")
    assert "Trained on" in user.reads("card")
    assert not user.find("register").isEnabled()
    user.click("install")
    assert "First install the extension 'PyTorch'" in user.reads("installation message")
    user.wait()

    def installTorch(askConfirmation=False, forceComputationBackend=None, torchVersionRequirement=None):
        with urlopen(os.environ["PIP_CONSTRAINT"].split()[-1]) as file:
            app.calls.append(("installTorch", torchVersionRequirement, file.read().decode()))
        hider.unlink()

    extension = types.SimpleNamespace(PyTorchUtilsLogic=lambda: types.SimpleNamespace(installTorch=installTorch))
    monkeypatch.setitem(sys.modules, "PyTorchUtils", extension)
    earlier = os.environ.get("PIP_CONSTRAINT", "")
    user.click("install")
    user.wait()
    assert [call[:2] for call in app.calls] == [("installTorch", ">=2.4"), ("pip_install", ["safetensors"])]
    for name in ("numpy", "SimpleITK"):
        assert all(f"{name}=={importlib.metadata.version(name)}\n" in call[2] for call in app.calls)
    assert os.environ.get("PIP_CONSTRAINT", "") == earlier
    assert user.register().verdict == "ok"


def test_a_folder_of_wheels_needs_no_network(app, bare):
    user, _ = bare
    user.click("install from folder", Path("E:/my wheels"))
    assert app.calls[0][1] == ["--no-index", "--find-links", "E:/my wheels", "torch>=2.4", "safetensors"]


def test_a_torch_that_does_not_load_says_why(bare):
    user, hider = bare
    hider.unlink()
    hider.with_name("torch.py").write_text("raise OSError('fbgemm.dll is missing')")
    user.click("install from folder", "wheels")
    user.wait()
    assert "fbgemm.dll is missing" in user.reads("installation state")


def test_another_python_runs_without_slicers_environment(bare, tmp_path):
    user, _ = bare
    user.click("other python", tmp_path / "absent")
    user.wait()
    assert "cannot be started" in user.reads("installation state")
    user.click("other python", sys.executable)
    user.wait()
    assert user.register().verdict == "ok"


def test_a_gpu_that_torch_cannot_use_is_explained(app, bare, tmp_path, monkeypatch):
    user, hider = bare
    hider.write_text("import torch\ntorch.cuda.is_available, torch.version.cuda = (lambda: False), None")
    (tmp_path / "nvidia-smi").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), os.pathsep)
    user.click("install from folder", "wheels")
    user.wait()
    assert user.reads("device") == "Automatic (CPU)"
    assert "built for the CPU only" in user.reads("summary")
