"""Cancelling, crashing, deleting, closing, saving and reopening."""

import os
import signal
import tempfile
from pathlib import Path

import numpy as np
import pytest
import slicer

from DLRegistrationLib.panel import jobs
from Testing.application.nodes import columns, linear_node, volume_node
from Testing.support import is_alive


@pytest.fixture
def scans(user, chest):
    return volume_node(chest.fixed, "0%"), volume_node(chest.moving, "50%")


def start(user):
    user.click("register")
    user.wait_until(lambda: "Refining" in user.find("progress").format())
    return jobs.worker.pid


def test_cancel_ends_the_worker_behind_its_launcher_and_leaves_nothing(app, user, scans):
    count, files = app.scene.GetNumberOfNodes(), set(Path(tempfile.gettempdir()).iterdir())
    pid = start(user)
    assert set(Path(tempfile.gettempdir()).iterdir()) <= files
    user.click("cancel")
    assert user.reads("message").startswith("Cancelled")
    assert user.find("register").isEnabled()
    user.wait_until(lambda: not is_alive(pid))
    assert app.scene.GetNumberOfNodes() == count
    assert user.register().verdict == "ok"
    pid = jobs.worker.pid
    user.register()
    assert jobs.worker.pid == pid


def test_a_worker_that_dies_is_reported_and_replaced(user, scans):
    os.kill(start(user), signal.SIGKILL)
    user.wait()
    assert "ended unexpectedly" in user.reads("message")
    assert user.register().verdict == "ok"


@pytest.mark.parametrize(
    ("event", "message"), [("delete", "'0%' has been removed"), ("close", "Cancelled"), ("move", "'0%' was moved")]
)
def test_a_scan_that_goes_or_moves_during_a_run_gives_no_result(app, user, scans, head, event, message):
    start(user)
    if event == "delete":
        app.scene.RemoveNode(scans[0])
    elif event == "move":
        scans[0].SetAndObserveTransformNodeID(linear_node(np.eye(4) + 5 * np.eye(4, k=3)).GetID())
    else:
        app.close_scene()
        volume_node(head.fixed, "The next patient"), volume_node(head.moving, "with the same node IDs")
    user.wait()
    assert message in user.reads("message")
    assert not user.logic.results()
    assert not slicer.util.getNodesByClass("vtkMRMLTableNode")


def test_a_review_outlives_its_nodes_one_by_one(app, user, head):
    scans = volume_node(head.fixed, "CT"), volume_node(head.moving, "CBCT")
    (pair,) = user.register().pairs
    app.scene.RemoveNode(scans[1])
    user.pick("mode", "Difference")
    user.wait()
    assert user.reads("review message") == ""
    user.click("before")
    user.wait()
    assert "'CBCT' has been removed" in user.reads("review message")
    assert app.render().max() == 0
    user.click("after")
    user.wait()
    assert app.render().max() > 0
    app.scene.RemoveNode(pair.transform)
    user.wait()
    assert not user.find("review section").isVisible()
    assert app.render().max() == 0


def test_settings_results_and_the_view_survive_saving(app, user, head, tmp_path):
    name = 'CBCT "1"; 50% é'
    scans = volume_node(head.fixed, "CT"), volume_node(head.moving, name), volume_node(head.moving, "CBCT 2")
    slicer.util.setSliceViewerLayers(background=scans[0])
    user.pick("cbct", name), user.pick("focus", "The head alone"), user.pick("tissue", "Bone")
    table = user.register().table
    user.click("left"), user.pick("mode", "Fusion, red"), user.pick("window", "Bone")
    user.wait()
    names = "ct", "cbct", "summary", "result", "verdict", "mode", "window", "legend", "left_mm", "turn_left_deg"
    texts, pixels, rows = [user.reads(name) for name in names], app.render(), columns(table)

    assert app.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    user.wait()
    np.testing.assert_array_equal(app.render(), pixels)
    app.close_scene()
    user.wait()
    assert user.reads("verdict") == ""
    assert app.scene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    user.wait()
    assert [user.reads(name) for name in names] == texts
    np.testing.assert_allclose(app.render(), pixels, atol=1)
    assert columns(user.logic.results()[0].table) == rows
    user.click("reset")
    assert user.reads("verdict").startswith("OK")
    user.pick("mode", "Off")
    user.wait()
    view = app.views["Red"].GetSliceCompositeNode()
    assert (app.scene.GetNodeByID(view.GetBackgroundVolumeID()).GetName(), view.GetCompositing()) == ("CT", view.Alpha)
