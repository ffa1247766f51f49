"""Putting test data into the scene, and reading it back, by Slicer's own means and not the product's."""

import numpy as np
import slicer
import vtk

RAS = np.array([-1, -1, 1])


def volume_node(volume, name):
    return slicer.util.addVolumeFromArray(volume.voxels, np.diag([*RAS, 1]) @ volume.grid.index_to_lps_matrix, name)


def sequence_node(volumes, name):
    """As Slicer's DICOM importer makes it: the sequence, its browser and its proxy."""
    scene = slicer.mrmlScene
    sequence, browser = (
        scene.AddNewNodeByClass(f"vtkMRML{kind}Node", name) for kind in ("Sequence", "SequenceBrowser")
    )
    for number, volume in enumerate(volumes):
        node = volume_node(volume, "phase")
        sequence.SetDataNodeAtValue(node, str(number))
        scene.RemoveNode(node)
    browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    browser.SetSaveChanges(sequence, True)
    browser.SetSelectedItemNumber(0)
    return sequence, browser, browser.GetProxyNode(sequence)


def linear_node(lps_matrix):
    node, flip = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode"), np.diag([*RAS, 1])
    node.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(flip @ lps_matrix @ flip))
    return node


def curved_node(sources_mm, targets_mm):
    spline, points = vtk.vtkThinPlateSplineTransform(), [vtk.vtkPoints(), vtk.vtkPoints()]
    for holder, points_mm in zip(points, (sources_mm, targets_mm), strict=True):
        for point in points_mm * RAS:
            holder.InsertNextPoint(point)
    spline.SetSourceLandmarks(points[0])
    spline.SetTargetLandmarks(points[1])
    spline.SetBasisToR()
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
    node.SetAndObserveTransformToParent(spline)
    return node


def markups_node(points_mm, name, kind="Fiducial"):
    node = slicer.mrmlScene.AddNewNodeByClass(f"vtkMRMLMarkups{kind}Node", name)
    slicer.util.updateMarkupsControlPointsFromArray(node, np.asarray(points_mm, float) * RAS)
    return node


def carried(transform, points_mm):
    """LPS points through a VTK transform."""
    return np.array([transform.TransformDoublePoint(point) for point in (points_mm * RAS).tolist()]) * RAS


def from_parent(node, points_mm):
    return carried(node.GetTransformFromParent(), points_mm)


def columns(node):
    table = node.GetTable()
    found = (table.GetColumn(n) for n in range(table.GetNumberOfColumns()))
    return {column.GetName(): [column.GetValue(n) for n in range(column.GetNumberOfValues())] for column in found}
