import numpy as np
import pytest

from DLRegistrationLib.geometry import Grid, Volume
from DLRegistrationLib.scene.selection import Selection
from Testing.application.nodes import volume_node


def load(*names, spacing_mm=5):
    return [volume_node(Volume(np.zeros((4, 5, 6), np.int16), Grid((6, 5, 4), spacing_mm, 0)), name) for name in names]


@pytest.mark.parametrize("order", [1, -1])
def test_the_smaller_of_two_unnamed_scans_is_the_cbct(logic, order):
    nodes = {name: load(name, spacing_mm=spacing_mm)[0] for name, spacing_mm in [("a", 9), ("b", 4)][::order]}
    selection = Selection(logic.settings)
    assert (selection.workflow(), selection.ct_and_cbct()) == ("rigid", (nodes["a"], nodes["b"]))


def test_the_latest_cbct_goes_with_its_own_patients_ct(app, logic):
    nodes, hierarchy = load("CT A", "CT B", "CBCT B", "kV CBCT A"), app.scene.GetSubjectHierarchyNode()
    patients = {name: hierarchy.CreateSubjectItem(hierarchy.GetSceneItemID(), name) for name in "AB"}
    for node in nodes:
        hierarchy.SetItemParent(hierarchy.GetItemByDataNode(node), patients[node.GetName()[-1]])
    selection = Selection(logic.settings)
    assert (selection.workflow(), selection.ct_and_cbct()) == ("rigid", (nodes[0], nodes[3]))


def test_one_scan_is_never_both(logic):
    (node,) = load("scan")
    assert Selection(logic.settings).ct_and_cbct() == (node, None)


@pytest.mark.parametrize(
    ("names", "phases"),
    [
        (["Gated, 50.0%", "Average", "Gated, 0.0%", "t-MaxIP", "Free breathing"], [2, 0]),
        (["0% In", "100% In", "50% In", "50% Ex", "MIP"], [0, 2, 1, 3]),
        (["ct10", "ct2", "ct1"], [2, 1, 0]),
        (["Inspiration", "Expiration"], [1, 0]),
    ],
)
def test_phases_are_found_and_ordered_by_their_names(logic, names, phases):
    load(*names)
    selection = Selection(logic.settings)
    assert selection.workflow() == "deformable"
    assert [scan.name for scan in selection.phases()] == [names[n] for n in phases]
