"""Between Slicer's RAS and the library's LPS: points, matrices and transform nodes."""

from typing import Any

import numpy as np
import slicer
import vtk
from numpy.typing import ArrayLike
from vtk.util import numpy_support

from ..errors import InputError
from ..geometry import Field, Grid, Rigid
from ..geometry.grid import is_square
from ..geometry.transforms import nearest_rotation
from .nodes import Node

FLIP = np.diag([-1.0, -1.0, 1.0, 1.0])  # RAS to LPS, and back


def flipped(points_mm: ArrayLike) -> np.ndarray:
    """RAS points or vectors as LPS, and the reverse."""
    return np.asarray(points_mm) * np.array([-1, -1, 1], np.int8)


def matrix_from(getter: Any) -> np.ndarray:
    """The result of one of MRML's methods that fill a 4x4 matrix."""
    matrix = vtk.vtkMatrix4x4()
    getter(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def between_nodes(source: Node, target: Node) -> Any:
    """The VTK transform, in RAS, from the space under one transform node to that under another. None is the world."""
    transform = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(source, target, transform)
    return transform


def through(transform: Any, points_mm: np.ndarray) -> np.ndarray:
    """(n, 3) LPS points through a VTK transform that works in RAS."""
    return flipped(np.reshape([transform.TransformDoublePoint(p) for p in flipped(points_mm).tolist()], (-1, 3)))


def linear_transform(lps_matrix: np.ndarray) -> Any:
    transform = vtk.vtkTransform()
    transform.SetMatrix((FLIP @ lps_matrix @ FLIP).ravel())
    return transform


def set_transform(node: Node, fixed_to_moving: Rigid | Field) -> None:
    """Make a node carry the moving scan onto the fixed one: its parent is the fixed scan's space."""
    if isinstance(fixed_to_moving, Rigid):
        moving_to_fixed = FLIP @ fixed_to_moving.inverse().matrix @ FLIP
        node.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(moving_to_fixed))
        return
    grid, image, direction = fixed_to_moving.grid, vtk.vtkImageData(), np.eye(4)
    image.SetDimensions(grid.size.tolist())
    image.SetSpacing(grid.spacing_mm.tolist())
    image.SetOrigin(flipped(grid.origin_mm).tolist())
    image.GetPointData().SetScalars(
        numpy_support.numpy_to_vtk(flipped(fixed_to_moving.vectors_mm).reshape(-1, 3), True)
    )
    direction[:3, :3] = grid.direction
    transform = slicer.vtkOrientedGridTransform()
    transform.SetGridDirectionMatrix(slicer.util.vtkMatrixFromArray(FLIP @ direction))
    transform.SetDisplacementGridData(image)
    node.SetAndObserveTransformFromParent(transform)


def transform_node(fixed_to_moving: Rigid | Field) -> Node:
    """A node that is not yet in the scene."""
    node = (
        slicer.vtkMRMLLinearTransformNode() if isinstance(fixed_to_moving, Rigid) else slicer.vtkMRMLGridTransformNode()
    )
    set_transform(node, fixed_to_moving)
    return node


def rigid_of(node: Node) -> Rigid:
    """A node's fixed-to-moving transform as it stands, since users can edit it anywhere in Slicer."""
    if node.IsLinear():
        matrix = FLIP @ matrix_from(node.GetMatrixTransformFromParent) @ FLIP
        if is_square(matrix[:3, :3]) and np.linalg.det(matrix) > 0:
            return Rigid(nearest_rotation(matrix[:3, :3]), matrix[:3, 3])
    raise InputError(f"The transform '{node.GetName()}' has been changed so that it is no longer rigid. Reset it.")


def _grid_transform_of(node: Node) -> Any:
    """A node's fixed-to-moving field as VTK holds it."""
    transform = node.GetTransformFromParentAs("vtkOrientedGridTransform", False, True)
    if transform is None:
        raise InputError(f"The transform '{node.GetName()}' has been inverted or replaced since the registration.")
    return transform


def interpolate_linearly(node: Node) -> None:
    """Slicer reads every field as cubic, which would move points otherwise than before the scene was saved."""
    _grid_transform_of(node).SetInterpolationModeToLinear()


def field_of(node: Node) -> Field:
    transform = _grid_transform_of(node)
    image, direction = (
        transform.GetDisplacementGrid(),
        slicer.util.arrayFromVTKMatrix(transform.GetGridDirectionMatrix()),
    )
    grid = Grid(image.GetDimensions(), image.GetSpacing(), flipped(image.GetOrigin()), (FLIP @ direction)[:3, :3])
    vectors_mm = numpy_support.vtk_to_numpy(image.GetPointData().GetScalars()).astype(np.float32, copy=False)
    return Field(flipped(vectors_mm).reshape(*grid.shape, 3), grid)
