"""Spatial and Deformable Spatial Registration. The one stores moving to fixed, and the other fixed to moving."""

from pathlib import Path

import numpy as np
from pydicom import Dataset, uid
from scipy import ndimage

from ...errors import InputError
from ...geometry import Field, Grid, Rigid
from ...geometry.grid import is_square
from ...geometry.transforms import nearest_rotation
from ..records import MAKER, Identity, Placement, StoredMatch
from .files import code, decimals, items, referenced_uids, text
from .writing import decimal_strings, fill, image_references, item, new_object, reference, save, stamp_content

_IDENTITY = "125021", "Frame of Reference Identity"
_BY_IMAGES = "125024", "Image Content-based Alignment"
_BY_EYE = "125025", "Visual Alignment"


def read_match(dataset: Dataset) -> StoredMatch:
    if code(dataset, "SOPClassUID") not in (uid.SpatialRegistrationStorage, uid.DeformableSpatialRegistrationStorage):
        raise InputError("It keeps its match in a private form, as Elekta's XVI does, and not as a DICOM registration.")
    placements = []
    for one in items(dataset, "RegistrationSequence"):
        source_to_registered = _rigid(_matrix(items(one, "MatrixRegistrationSequence", "MatrixSequence")))
        images = referenced_uids(one, "ReferencedImageSequence")
        placements.append(Placement(code(one, "FrameOfReferenceUID"), images, source_to_registered.inverse()))
    for one in items(dataset, "DeformableRegistrationSequence"):
        images = referenced_uids(one, "ReferencedImageSequence")
        placements.append(Placement(code(one, "SourceFrameOfReferenceUID"), images, _deformation(one)))
    if not placements:
        raise ValueError("it is cut short")
    when = code(dataset, "ContentDate") + code(dataset, "ContentTime")
    is_ours = text(dataset, "Manufacturer") == MAKER
    return StoredMatch(
        code(dataset, "ContentLabel"),
        when,
        code(dataset, "FrameOfReferenceUID"),
        placements,
        code(dataset, "SOPInstanceUID"),
        is_ours,
    )


def _matrix(holders: list[Dataset]) -> np.ndarray:
    """The first acts first."""
    matrix = np.eye(4)
    for holder in holders:
        matrix = decimals(holder, "FrameOfReferenceTransformationMatrix").reshape(4, 4) @ matrix
    return matrix


def _rigid(matrix: np.ndarray) -> Rigid:
    if not (
        is_square(matrix[:3, :3]) and np.linalg.det(matrix) > 0 and np.allclose(matrix[3], [0, 0, 0, 1], atol=1e-4)
    ):
        raise InputError("Its matrix scales, shears or mirrors, so it is no rigid match.")
    return Rigid(nearest_rotation(matrix[:3, :3]), matrix[:3, 3])


def _deformation(one: Dataset) -> Rigid | Field:
    """x -> post(pre(x) + vector at x), as one field."""
    pre, post = (_matrix(items(one, f"{when}DeformationMatrixRegistrationSequence")) for when in ("Pre", "Post"))
    if not one.get("DeformableRegistrationGridSequence"):
        return _rigid(post @ pre)
    stored = one.DeformableRegistrationGridSequence[0]
    along, down = decimals(stored, "ImageOrientationPatient").reshape(2, 3)
    direction = np.column_stack([along, down, np.cross(along, down)])
    grid = Grid(
        list(stored.GridDimensions), list(stored.GridResolution), decimals(stored, "ImagePositionPatient"), direction
    )
    order = ">" if stored.original_encoding[1] is False else "<"
    vectors_mm = np.frombuffer(stored.VectorGridData, f"{order}f4").reshape(*grid.shape, 3).astype(np.float32)
    undefined = ~np.isfinite(vectors_mm).all(-1)
    if undefined.all():
        raise InputError("None of its vectors is defined.")
    if undefined.any():
        nearest = ndimage.distance_transform_edt(undefined, grid.spacing_mm[::-1], False, True)
        vectors_mm = vectors_mm[tuple(nearest)]
    if not np.array_equal([pre, post], [np.eye(4)] * 2):
        points_mm, both = grid.points_mm(), post @ pre
        vectors_mm = (points_mm @ (both[:3, :3] - np.eye(3)).T + both[:3, 3] + vectors_mm @ post[:3, :3].T).astype(
            np.float32
        )
    return Field(vectors_mm, grid)


def write_match(
    fixed_to_moving: Rigid | Field, fixed: Identity, moving: Identity, path: Path, by_hand: bool = False
) -> Dataset:
    """Returns a reference to what was written."""
    is_rigid = isinstance(fixed_to_moving, Rigid)
    sop_class = uid.SpatialRegistrationStorage if is_rigid else uid.DeformableSpatialRegistrationStorage
    dataset = new_object(
        fixed, sop_class, "REG", f"{'rigid' if is_rigid else 'deformable'} match of series {moving['SeriesNumber']}"
    )
    stamp_content(dataset)
    fill(
        dataset,
        Laterality=None,
        ContentLabel="RESEARCH",
        ContentDescription=dataset.SeriesDescription,
        ContentCreatorName=None,
    )
    if isinstance(fixed_to_moving, Rigid):
        dataset.RegistrationSequence = [
            _matrix_item(fixed, Rigid(), _IDENTITY),
            _matrix_item(moving, fixed_to_moving.inverse(), _BY_EYE if by_hand else _BY_IMAGES),
        ]
    else:
        own, other = (
            item(
                SourceFrameOfReferenceUID=scan.frame_uid,
                ReferencedImageSequence=image_references(scan),
                RegistrationTypeCodeSequence=_codes(method),
            )
            for scan, method in ((fixed, _IDENTITY), (moving, _BY_IMAGES))
        )
        other.DeformableRegistrationGridSequence = [_grid_item(fixed_to_moving)]
        dataset.DeformableRegistrationSequence = [own, other]
    _list_instances(dataset, fixed, moving)
    save(dataset, path)
    return reference(sop_class, dataset.SOPInstanceUID)


def _codes(method: tuple[str, str]) -> list[Dataset]:
    return [item(CodeValue=method[0], CodingSchemeDesignator="DCM", CodeMeaning=method[1])]


def _matrix_item(scan: Identity, scan_to_fixed: Rigid, method: tuple[str, str]) -> Dataset:
    matrix = item(
        FrameOfReferenceTransformationMatrixType="RIGID",
        FrameOfReferenceTransformationMatrix=decimal_strings(scan_to_fixed.matrix),
    )
    return item(
        FrameOfReferenceUID=scan.frame_uid,
        ReferencedImageSequence=image_references(scan),
        MatrixRegistrationSequence=[item(MatrixSequence=[matrix], RegistrationTypeCodeSequence=_codes(method))],
    )


def _grid_item(field: Field) -> Dataset:
    grid, vectors_mm = field.grid, field.vectors_mm
    if np.linalg.det(grid.direction) < 0:  # DICOM's third axis is the cross product of the first two
        grid = Grid(
            grid.size, grid.spacing_mm, grid.index_to_lps((0, 0, grid.size[2] - 1)), grid.direction * [1, 1, -1]
        )
        vectors_mm = vectors_mm[::-1]
    return item(
        ImagePositionPatient=decimal_strings(grid.origin_mm),
        ImageOrientationPatient=decimal_strings(grid.direction.T[:2]),
        GridDimensions=grid.size.tolist(),
        GridResolution=grid.spacing_mm.tolist(),
        VectorGridData=vectors_mm.astype("<f4").tobytes(),
    )


def _list_instances(dataset: Dataset, fixed: Identity, moving: Identity) -> None:
    """The Common Instance Reference module."""
    studies: dict[str, dict[str, dict[str, Dataset]]] = {}
    for scan in (fixed, moving):
        instances = studies.setdefault(scan["StudyInstanceUID"], {}).setdefault(scan["SeriesInstanceUID"], {})
        instances |= {instance: reference(sop_class, instance) for sop_class, instance, _ in scan.images}
    for study, series in studies.items():
        listed = [
            item(SeriesInstanceUID=key, ReferencedInstanceSequence=list(one.values())) for key, one in series.items()
        ]
        if study == fixed["StudyInstanceUID"]:
            dataset.ReferencedSeriesSequence = listed
        else:
            other = item(StudyInstanceUID=study, ReferencedSeriesSequence=listed)
            dataset.StudiesContainingOtherReferencedInstancesSequence = [other]
