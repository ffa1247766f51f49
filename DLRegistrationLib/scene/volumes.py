"""Volumes whose voxels VTK holds, so that a node can show them without a copy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from ..anatomy.tissue import AIR_HU, padded_type
from ..geometry import Grid, Volume
from ..geometry.grid import is_square
from ..io.limits import check_voxel_count
from ..steps import Steps
from .nodes import Node, add_node
from .space import FLIP, between_nodes, linear_transform, matrix_from, through

_STEP_VOXELS = 2**21
_SLOW_STEP_VOXELS = 2**15  # VTK inverts a curved transform point by point


@dataclass(frozen=True, eq=False)
class SceneVolume(Volume):
    image: Any  # the vtkImageData that `voxels` views, with unit spacing

    @classmethod
    def sharing(cls, scalars: Any, grid: Grid) -> "SceneVolume":
        image = vtk.vtkImageData()
        image.SetDimensions(grid.size.tolist())
        image.GetPointData().SetScalars(scalars)
        return cls(numpy_support.vtk_to_numpy(scalars).reshape(grid.shape), grid, image)

    @classmethod
    def blank(cls, grid: Grid, dtype: Any) -> "SceneVolume":
        scalars = numpy_support.create_vtk_array(numpy_support.get_vtk_array_type(np.dtype(dtype)))
        scalars.SetNumberOfTuples(int(grid.size.prod()))
        return cls.sharing(scalars, grid)

    def plain(self) -> Volume:
        return Volume(self.voxels, self.grid)

    def put_in(self, node: Node) -> None:
        with slicer.util.NodeModify(node):
            node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(FLIP @ self.grid.index_to_lps_matrix))
            node.SetAndObserveImageData(self.image)


def computed(
    grid: Grid, dtype: Any, slab_of: Callable[[slice], np.ndarray], step_voxels: int = _STEP_VOXELS
) -> Steps[SceneVolume]:
    """A volume filled a few slices at a time."""
    volume = SceneVolume.blank(grid, dtype)
    for slices, _ in grid.slabs(step_voxels):
        volume.voxels[slices] = slab_of(slices)
        yield
    return volume


def copied(volume: Volume) -> Steps[SceneVolume]:
    return computed(volume.grid, volume.voxels.dtype, volume.voxels.__getitem__)


def resampled(source: SceneVolume, grid: Grid, grid_to_source: Any, outside: float = AIR_HU) -> Steps[SceneVolume]:
    """Pull a volume onto a grid through a VTK transform in RAS. Slicer's views would pad with 0 HU instead."""
    linear = vtk.vtkTransform()
    is_linear = slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(grid_to_source, linear)
    indices = vtk.vtkTransform() if is_linear else vtk.vtkGeneralTransform()
    indices.Concatenate(np.linalg.inv(FLIP @ source.grid.index_to_lps_matrix).ravel())  # applied last
    indices.Concatenate(linear if is_linear else grid_to_source)
    indices.Concatenate((FLIP @ grid.index_to_lps_matrix).ravel())
    target = SceneVolume.blank(grid, padded_type(source.voxels.dtype))
    reslice = vtk.vtkImageReslice()
    reslice.SetInputData(source.image)
    reslice.SetResliceTransform(indices)
    reslice.SetInterpolationModeToLinear()
    reslice.SetBackgroundLevel(outside)
    reslice.SetOutputScalarType(target.image.GetScalarType())
    reslice.SetOutputOrigin(0, 0, 0)
    reslice.SetOutputSpacing(1, 1, 1)
    step_voxels, (columns, rows, _) = _STEP_VOXELS if is_linear else _SLOW_STEP_VOXELS, grid.size.tolist()
    band = max(1, step_voxels // columns)
    for slices, _ in grid.slabs(step_voxels):
        for top in range(0, rows, band):
            part = target.voxels[slices, top : top + band]
            reslice.SetOutputExtent(0, columns - 1, top, top + part.shape[1] - 1, slices.start, slices.stop - 1)
            reslice.Update()
            part[:] = numpy_support.vtk_to_numpy(reslice.GetOutput().GetPointData().GetScalars()).reshape(part.shape)
            yield
    return target


def as_displayed(image: Any, index_to_ras: np.ndarray, parent: Node, outside: float) -> Steps[SceneVolume]:
    """An image where its parent transforms show it. Its voxels are shared, unless those shear or bend its grid."""
    first = np.eye(4)
    first[:3, 3] = image.GetExtent()[::2]
    own = FLIP @ index_to_ras @ first
    is_linear = parent is None or parent.IsTransformToWorldLinear()
    if parent and is_linear:
        own = FLIP @ matrix_from(parent.GetMatrixTransformToWorld) @ FLIP @ own
    size, scalars, frame = (
        image.GetDimensions(),
        image.GetPointData().GetScalars(),
        Grid.squared(own[:3, :3], own[:3, 3]),
    )
    spacing_mm = np.linalg.norm(own[:3, :3], axis=0)
    if is_linear and is_square(own[:3, :3] / spacing_mm):
        return SceneVolume.sharing(scalars, Grid(size, spacing_mm, own[:3, 3], own[:3, :3] / spacing_mm))
    # In place of a grid that may be sheared, the source gets one whose points are its indices.
    to_world = vtk.vtkGeneralTransform()
    if not is_linear:
        to_world.Concatenate(between_nodes(parent, None))
    to_world.Concatenate(linear_transform(own))
    source = SceneVolume.sharing(scalars, Grid(size, 1, 0))
    grid = frame.spanning(through(to_world, np.indices((5, 5, 5)).reshape(3, -1).T / 4 * (source.grid.size - 1)))
    check_voxel_count(grid.size.tolist(), "Under its transform, it")
    return (yield from resampled(source, grid, to_world.GetInverse(), outside))


def add_volume(volume: SceneVolume, name: str, window: tuple[float, float]) -> Node:
    """An ordinary volume node. A given window spares Slicer a histogram of every voxel."""
    node = add_node("vtkMRMLScalarVolumeNode", name)
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().AutoWindowLevelOff()
    node.GetDisplayNode().SetWindowLevelMinMax(*window)
    volume.put_in(node)
    return node
