"""Nodes against transform.h5, SimpleITK and Slicer's own resampling, on oblique grids and under parent transforms."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk
from vtk.util import numpy_support

import DLRegistrationLib as dlr
from DLRegistrationLib.geometry import Grid, Rigid, Volume
from DLRegistrationLib.scene.regions import mask_of
from DLRegistrationLib.steps import finish
from Testing.application.nodes import RAS, carried, curved_node, from_parent, linear_node, volume_node
from Testing.support import distances, images_of, mapped, random_grid, random_volume


@pytest.mark.parametrize("kind", ["rigid", "deformable"])
def test_the_nodes_agree_with_the_result_folder_and_with_slicers_resampling(
    app, logic, oblique_head, breath, tmp_path, kind
):
    phantom = oblique_head if kind == "rigid" else breath[0]
    fixed, moving = volume_node(phantom.fixed, "fixed"), volume_node(phantom.moving, "moving")
    (pair,) = getattr(logic, f"register_{kind}")(fixed, moving).pairs
    getattr(dlr, f"register_{kind}")(*images_of(phantom)).save(tmp_path)

    grid = phantom.fixed.grid
    points_mm = grid.index_to_lps(np.random.default_rng(0).uniform(-0.5, grid.size - 0.5, (2000, 3)))
    expected_mm = mapped(sitk.ReadTransform(str(tmp_path / "transform.h5")), points_mm)
    assert distances(from_parent(pair.transform, points_mm), expected_mm).max() < 0.01
    back_mm = carried(pair.transform.GetTransformToParent(), phantom.moving_points_mm)
    assert distances(back_mm, phantom.fixed_points_mm).mean() < 0.6

    warped = slicer.util.arrayFromVolume(pair.warped)
    assert (np.abs(warped - sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "warped.nrrd"))) > 1).mean() < 1e-4
    moving.SetAndObserveTransformNodeID(pair.transform.GetID())
    slicers = app.logics["Volumes"].ResampleVolumeToReferenceVolume(moving, pair.warped)
    reached = slicer.util.arrayFromVolume(slicers) != 0  # it pads with 0
    assert reached.mean() > 0.3
    assert np.abs(slicer.util.arrayFromVolume(slicers) - warped)[reached].max() <= 1
    assert dlr.read_volume(pair.warped).to_sitk().IsSameImageGeometryAs(images_of(phantom)[0])


def test_a_reopened_field_moves_points_as_before_and_its_jacobian_is_its_change_of_volume(app, logic, breath, tmp_path):
    phantom = breath[0]
    (pair,) = logic.register_deformable(volume_node(phantom.fixed, "in"), volume_node(phantom.moving, "ex")).pairs
    expected_mm = from_parent(pair.transform, phantom.fixed_points_mm)
    assert app.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    app.close_scene()
    assert app.scene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    (pair,) = logic.results()[0].pairs
    assert distances(from_parent(pair.transform, phantom.fixed_points_mm), expected_mm).max() < 0.001

    ratios = dlr.read_volume(logic.jacobian(pair))
    knots_mm = ratios.grid.points_mm()[20:30, 20:30, 20:30].reshape(-1, 3)
    steps_mm = (ratios.grid.direction * ratios.grid.spacing_mm).T
    edges = [from_parent(pair.transform, knots_mm + s) - from_parent(pair.transform, knots_mm - s) for s in steps_mm]
    expected = np.linalg.det(np.stack(edges, 1) / 2) / np.linalg.det(steps_mm)
    np.testing.assert_allclose(ratios.voxels[20:30, 20:30, 20:30].ravel(), expected, atol=1e-4)

    logic.show(pair, mode="difference", before=True)
    np.testing.assert_allclose(pair.result.fixed().canonical().grid.origin_mm, phantom.fixed.canonical().grid.origin_mm)
    np.testing.assert_array_equal(pair.result.fixed().canonical().voxels, phantom.fixed.canonical().voxels)
    pair.transform.Inverse()
    with pytest.raises(dlr.InputError, match="inverted"):
        logic.show(pair, field="glyphs")


def parent_of(kind, seed):
    rng = np.random.default_rng(seed)
    matrix = Rigid.about((0, 0, 0), rng.normal(0, 3, 3), rng.normal(0, 20, 3)).matrix
    if kind == "curved":
        sources_mm = rng.uniform(-150, 150, (8, 3))
        return curved_node(sources_mm, sources_mm + rng.normal(5, 2, (8, 3)))
    matrix[0, 2] += 0.15 * (kind == "sheared")
    return linear_node(matrix)


@pytest.mark.parametrize("kind", ["rigid", "sheared", "curved"])
@pytest.mark.parametrize("seed", range(4))
def test_a_node_is_read_where_it_is_displayed(app, kind, seed):
    grid = random_grid(seed, (30, 26, 22))
    grid = Grid.centred(grid.size, grid.spacing_mm, 0, grid.direction)
    node = volume_node(Volume((grid.points_mm() @ [3, -5, 7]).astype(np.float32), grid), "ramp")
    inner, outer = parent_of(kind, seed), parent_of("rigid", seed + 9)
    inner.SetAndObserveTransformNodeID(outer.GetID())
    node.SetAndObserveTransformNodeID(inner.GetID())
    own_mm = grid.index_to_lps(np.random.default_rng(seed).uniform(6, grid.size - 7, (50, 3)))
    shown_mm = carried(outer.GetTransformToParent(), carried(inner.GetTransformToParent(), own_mm))
    image = dlr.read_volume(node).to_sitk()
    np.testing.assert_allclose(
        [image.EvaluateAtPhysicalPoint(p) for p in shown_mm.tolist()], own_mm @ [3, -5, 7], atol=0.5
    )


@pytest.mark.parametrize("kind", ["rigid", "sheared"])
def test_scans_under_transforms_are_registered_where_they_are_displayed(app, logic, head, kind):
    nodes, shown_mm = [], []
    for seed, (volume, points_mm) in enumerate(
        [(head.fixed, head.fixed_points_mm), (head.moving, head.moving_points_mm)]
    ):
        parent = parent_of("rigid", seed)
        nodes.append(volume_node(volume, f"scan {seed}"))
        shown_mm.append(carried(parent.GetTransformToParent(), points_mm))
        if kind == "sheared":  # stored askew, and put right by its parent
            shear = np.eye(4) + np.diag([0.1, 0], 2)
            stored = vtk.vtkImageReslice(
                input_data=nodes[-1].GetImageData(), background_level=-1000, interpolation_mode=1
            )
            stored.SetResliceAxes(slicer.util.vtkMatrixFromArray(shear))
            stored.SetOutputOrigin(0, 0, 0), stored.SetOutputSpacing(1, 1, 1), stored.Update()
            nodes[-1].SetAndObserveImageData(stored.GetOutput())
            to_lps = volume.grid.index_to_lps_matrix
            upright = linear_node(to_lps @ shear @ np.linalg.inv(to_lps))
            upright.SetAndObserveTransformNodeID(parent.GetID())
            parent = upright
        nodes[-1].SetAndObserveTransformNodeID(parent.GetID())
    (pair,) = logic.register_rigid(*nodes).pairs
    assert distances(from_parent(pair.transform, shown_mm[0]), shown_mm[1]).mean() < 0.3
    logic.show(pair, before=True)
    result = dlr.register_rigid(*nodes)
    assert isinstance(result, dlr.Registration)
    assert distances(mapped(result.to_sitk(), shown_mm[0]), shown_mm[1]).mean() < 0.3


def inside(mask, points_mm):
    index = mask.grid.lps_to_index(points_mm).round().astype(int)
    i, j, k = index.clip(0, mask.grid.size - 1).T
    return (mask.voxels[k, j, i] > 0) & mask.grid.holds(points_mm)


def test_a_turned_box_under_a_transform_is_masked_where_slicer_has_it(app):
    box = app.scene.AddNewNodeByClass("vtkMRMLMarkupsROINode")
    box.SetCenter(10, -20, 30), box.SetSize(40, 80, 120)
    box.ApplyTransform(parent_of("rigid", 1).GetTransformToParent())
    box.SetAndObserveTransformNodeID(parent_of("rigid", 2).GetID())
    points_mm = np.random.default_rng(0).uniform(-80, 80, (3000, 3)) + np.array(box.GetCenterWorld()) * RAS
    expected = [box.IsPointInROIWorld(point) for point in (points_mm * RAS).tolist()]
    assert sum(expected) > 100
    np.testing.assert_array_equal(inside(finish(mask_of(box)), points_mm), expected)


def test_one_segment_of_several_is_masked_where_it_is_displayed(app):
    grid = random_grid(2, (20, 22, 24))
    labels = np.zeros(grid.shape, np.uint8)
    labels[3:9, 4:12, 5:15], labels[12:20, 4:12, 5:9] = 1, 2
    label_map = slicer.util.addVolumeFromArray(
        labels, np.diag([*RAS, 1]) @ grid.index_to_lps_matrix, "labels", "vtkMRMLLabelMapVolumeNode"
    )
    node = app.scene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Structures")
    slicer.vtkSlicerSegmentationsModuleLogic.ImportLabelmapToSegmentationNode(label_map, node)
    node.GetSegmentation().GetNthSegment(1).SetName("PTV")
    parent = parent_of("rigid", 3)
    node.SetAndObserveTransformNodeID(parent.GetID())
    shown_mm = carried(parent.GetTransformToParent(), grid.points_mm().reshape(-1, 3))
    np.testing.assert_array_equal(inside(finish(mask_of((node, "PTV"))), shown_mm), labels.ravel() == 2)
    node.GetSegmentation().AddEmptySegment("none", "Cord")
    for region, message in ((node, "Name one segment"), ((node, "GTV"), "It has: .*PTV"), ((node, "Cord"), "is empty")):
        with pytest.raises(dlr.InputError, match=message):
            finish(mask_of(region))


def test_a_segment_that_is_only_a_surface_is_masked_and_left_a_surface(app):
    ball = vtk.vtkSphereSource(center=(30, 20, 10), radius=25, phi_resolution=40, theta_resolution=40)
    ball.Update()
    node = app.scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    node.SetSourceRepresentationToClosedSurface()
    node.AddSegmentFromClosedSurfaceRepresentation(ball.GetOutput(), "ball")
    mask = finish(mask_of(node))
    assert inside(mask, np.array([[-30, -20, 32], [-30, -20, 38], [30, 20, 10]])).tolist() == [True, False, False]
    assert not node.GetSegmentation().ContainsRepresentation("Binary labelmap")


def test_nodes_that_are_no_scans_are_named(app, logic):
    scan, empty = (
        volume_node(random_volume(0, (30, 30, 30)), "scan"),
        app.scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "blank"),
    )
    colour = volume_node(random_volume(1), "colour")
    colour.GetImageData().GetPointData().SetScalars(numpy_support.numpy_to_vtk(np.zeros((14 * 11 * 9, 3)), True))
    for other, message in ((empty, "'blank' is empty"), (colour, "3 values"), (linear_node(np.eye(4)), "volume node")):
        for register in (dlr.register_rigid, logic.register_rigid):
            with pytest.raises(dlr.InputError, match=message):
                register(scan, other)
    with pytest.raises(dlr.InputError, match="two different"):
        logic.register_rigid(scan, scan)
    with pytest.raises(dlr.InputError, match="no option focus"):
        logic.register_deformable(scan, colour, focus="head")
    with pytest.raises(dlr.InputError, match="must be one of the phases"):
        logic.register_4dct([scan, colour], empty)
