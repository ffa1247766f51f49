import ctypes.util
import importlib.util

import pytest

import DLRegistrationLib.phantoms as phantoms
from DLRegistrationLib.geometry import Grid, Rigid

_HAS_SLICER = all(map(importlib.util.find_spec, ("slicer_core", "PyQt5"))) and ctypes.util.find_library("EGL")


def pytest_pycollect_makemodule(module_path, parent):
    if not _HAS_SLICER:
        return _Skipped.from_parent(parent, path=module_path)
    importlib.import_module("Testing.application.session").start()  # the panel's modules import qt and ctk
    return None


class _Skipped(pytest.Module):
    def collect(self):
        pytest.skip("needs slicer-core, PyQt5 and EGL; see docs/extension.md")


@pytest.fixture
def app():
    from Testing.application import session

    started = session.start()
    started.calls.clear()
    yield started
    started.close_scene()


@pytest.fixture
def logic(app):
    return app.module.DLRegistrationLogic()


@pytest.fixture
def user(app, monkeypatch):
    from DLRegistrationLib.panel import jobs
    from Testing.application.user import User

    user = User(app)
    user.wait()
    yield user
    user.wait()
    monkeypatch.setattr(jobs.worker, "stop", lambda: None)  # the next test finds it warm
    user.leave()


def _oblique(size, spacing_mm, centre_mm, turn_deg, flips):
    return Grid.centred(size, spacing_mm, centre_mm, Rigid.about((0, 0, 0), turn_deg).rotation * flips)


@pytest.fixture(scope="session")
def oblique_head():
    return phantoms.head_pair(
        ct_grid=_oblique((150, 140, 100), (2.0, 2.1, 2.7), (0, -10, -10), (7, -9, 12), (1, -1, 1)),
        cbct_grid=_oblique((120, 120, 70), (2.1, 2.1, 2.4), (0, -15, -15), (-4, 5, -8), (-1, -1, 1)),
    )


@pytest.fixture(scope="session")
def breath():
    """Two pairs that share their moving scan, the exhale. The grids are oblique, and one is left-handed."""
    inhale = _oblique((130, 104, 90), (2.4, 2.3, 3.0), (0, 0, 0), (5, -6, 8), (-1, 1, 1))
    exhale = _oblique((130, 104, 90), (2.4, 2.3, 3.0), (3, 0, 0), (-4, 3, 6), (1, 1, 1))
    return [phantoms.chest_pair(diaphragm_mm, inhale, exhale) for diaphragm_mm in (16, 8)]
