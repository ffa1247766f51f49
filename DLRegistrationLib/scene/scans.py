"""A scan in the scene: a volume node, or one phase of a sequence."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from vtk.util import numpy_support

from ..anatomy.tissue import AIR_HU
from ..errors import InputError
from ..io.records import Identity
from ..steps import Steps
from .nodes import Node, is_present, nodes_of, offered
from .space import between_nodes, matrix_from, through
from .volumes import SceneVolume, as_displayed

IDENTITY = "DLRegistration.Identity"  # an attribute of a volume that we loaded from DICOM
_SCALAR_VOLUME = "vtkMRMLScalarVolumeNode"


@dataclass(frozen=True)
class Scan:
    node: Node
    # A phase's own node lives in the sequence's private scene, where its ID can be that of another node here.
    index_value: str | None = None

    @classmethod
    def of(cls, source: Any, role: str) -> "Scan":
        """The scan that a node shows now. A sequence's proxy shows another phase as soon as the user browses."""
        if isinstance(source, Scan):
            return source
        if not (hasattr(source, "IsA") and source.IsA(_SCALAR_VOLUME)):
            raise InputError(f"{role} must be a scalar volume node, not {type(source).__name__}.")
        for browser in nodes_of("vtkMRMLSequenceBrowserNode"):
            sequence, number = browser.GetSequenceNode(source), browser.GetSelectedItemNumber()
            if sequence and number >= 0:
                value = browser.GetMasterSequenceNode().GetNthIndexValue(number)
                if sequence.GetDataNodeAtValue(value):
                    return cls(sequence, value)
        return cls(source)

    @property
    def name(self) -> str:
        name = self.node.GetName() or "Unnamed"
        if self.index_value is None:
            return name
        unit = self.node.GetIndexUnit()
        return f"{name} [{self.index_value}{unit if unit == '%' else ''}]"

    @property
    def shown_node(self) -> Node:
        """The node that the views show: a phase is displayed where its sequence's proxy is."""
        if self.index_value is None:
            return self.node
        proxies = (browser.GetProxyNode(self.node) for browser in nodes_of("vtkMRMLSequenceBrowserNode"))
        return next(filter(None, proxies), self.node)

    def browsed_to(self) -> Node:
        """The node that shows it, with a sequence turned to its phase."""
        for browser in nodes_of("vtkMRMLSequenceBrowserNode") if self.index_value is not None else ():
            if browser.GetProxyNode(self.node):
                browser.SetSelectedItemByIndexValue(self.index_value)
        return self.shown_node

    @property
    def scalars(self) -> Any:
        """Its VTK array, or None if it has no voxels any more."""
        image = self._data_node and self._data_node.GetImageData()
        return image.GetPointData().GetScalars() if image else None

    @property
    def identity(self) -> Identity | None:
        text = self._data_node and self._data_node.GetAttribute(IDENTITY)
        return Identity.from_json(text) if text else None

    @property
    def instance_uids(self) -> list[str]:
        """Its images, if it came through Slicer's DICOM browser."""
        return str(self._data_node.GetAttribute("DICOM.instanceUIDs") or "").split()

    def check_present(self) -> None:
        if not is_present(self.node):
            raise InputError(f"'{self.name}' has been removed from the scene.")

    def displayed(self, outside: float = AIR_HU) -> Steps[SceneVolume]:
        return self._under(self.parent_transform, outside)

    def stored(self) -> Steps[SceneVolume]:
        """Whatever transform it is under."""
        return self._under(None, 0)

    def _under(self, parent: Node, outside: float) -> Steps[SceneVolume]:
        if self.scalars is None or not self.scalars.GetNumberOfTuples():
            raise InputError(f"'{self.name}' is empty: it has no voxels.")
        if self.scalars.GetNumberOfComponents() != 1:
            raise InputError(
                f"'{self.name}' has {self.scalars.GetNumberOfComponents()} values a voxel; a scan has one."
            )
        data = self._data_node
        try:
            return (yield from as_displayed(data.GetImageData(), matrix_from(data.GetIJKToRASMatrix), parent, outside))
        except ValueError as error:
            raise InputError(f"'{self.name}' has an impossible geometry: {str(error).rstrip('.')}.") from error

    def fingerprint(self, slice_step: int = 1) -> list[int] | None:
        """Tells quickly whether the voxels are still those that were registered. A small edit can escape it."""
        if self.scalars is None:
            return None
        size = self._data_node.GetImageData().GetDimensions()
        voxels = numpy_support.vtk_to_numpy(self.scalars).reshape(size[2], -1)[::slice_step, ::397]
        return [*size, zlib.crc32(voxels.astype(np.float32).tobytes())]

    def state(self) -> Any:
        """Changes when the scan is moved or replaced."""
        if self.scalars is None:
            return None
        probes_mm = through(between_nodes(self.parent_transform, None), 100 * np.eye(4, 3))
        return self.fingerprint(), matrix_from(self._data_node.GetIJKToRASMatrix).tolist(), probes_mm.round(4).tolist()

    @property
    def _data_node(self) -> Node:
        return self.node if self.index_value is None else self.node.GetDataNodeAtValue(self.index_value)

    @property
    def parent_transform(self) -> Node:
        shown = self.shown_node
        return shown.GetParentTransformNode() if shown.IsA(_SCALAR_VOLUME) else None


def scan_nodes() -> list[Node]:
    """Label maps and vector volumes are subclasses, and no scans."""
    return [node for node in offered(_SCALAR_VOLUME) if node.GetClassName() == _SCALAR_VOLUME]


def sequence_nodes() -> list[Node]:
    return [node for node in offered("vtkMRMLSequenceNode") if node.GetDataNodeClassName() == _SCALAR_VOLUME]


def phases_of(source: Any) -> list[Scan]:
    """The scans of a sequence, of the sequence behind a proxy, or of a list of volume nodes."""
    if isinstance(source, list | tuple):
        return [Scan.of(node, "Each phase") for node in source]
    is_sequence = hasattr(source, "IsA") and source.IsA("vtkMRMLSequenceNode")
    sequence = source if is_sequence else Scan.of(source, "A 4DCT").node
    if sequence not in sequence_nodes():
        raise InputError("A 4DCT must be a sequence of scalar volumes, or a list of volume nodes.")
    return [Scan(sequence, sequence.GetNthIndexValue(n)) for n in range(sequence.GetNumberOfDataNodes())]
