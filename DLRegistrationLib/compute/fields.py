"""Displacement fields: [3, k, j, i] LPS millimetres on knots, interpolated linearly."""

import itertools

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..geometry import Field, Grid, Rigid
from ..geometry.grid import array_slices
from .filters import blur, slopes
from .image import Image, mixed
from .sampling import lattice, lps_to_unit, sample, warp


def field_value(field: Image) -> Field:
    return Field(field.values.movedim(0, -1).contiguous().cpu().numpy(), field.grid)


def field_image(field: Field) -> Image:
    """A copy on the CPU."""
    return Image(torch.tensor(field.vectors_mm, device="cpu").movedim(-1, 0), field.grid)


def then_rigid(field: Image, rigid: Rigid) -> Image:
    """The one field that does `field` and then `rigid`. Linear interpolation holds the rigid part exactly."""
    rigid_part = lattice(field.grid, rigid.matrix - np.eye(4), field.values)
    return Image(mixed(rigid.rotation, field.values) + rigid_part, field.grid)


def _in_voxels(field: Image) -> Tensor:
    return mixed(np.linalg.inv(field.grid.direction * field.grid.spacing_mm), field.values)


def least_jacobian(field: Image) -> Tensor:
    """For each cell between eight knots, the least Jacobian determinant at its corners. Zero or less is a fold."""
    voxels = _in_voxels(field)
    edges = [voxels.diff(dim=3 - axis) for axis in range(3)]
    for axis, edge in enumerate(edges):
        edge[axis] += 1
    least = voxels.new_full([n - 1 for n in field.grid.shape], torch.inf)
    for k, j in itertools.product((slice(0, -1), slice(1, None)), repeat=2):
        a, b, c = edges[0][:, k, j], edges[1][:, k], edges[2][:, :, j]
        normal = [(b[n - 2] * c[n - 1]).addcmul_(b[n - 1], c[n - 2], value=-1) for n in range(3)]
        for i in (slice(0, -1), slice(1, None)):
            determinant = (a[0] * normal[0][..., i]).addcmul_(a[1], normal[1][..., i]).addcmul_(a[2], normal[2][..., i])
            least.clamp_max_(determinant)
    return least


def unfolded(field: Image, floor: float = 0.1, rounds: int = 200) -> tuple[Image, float]:
    """Smooth the field around each cell whose Jacobian is below `floor`, and nowhere else, until none is left.

    Also returns the least Jacobian that remains.
    """
    field = Image(field.values.clone(), field.grid)
    part, least = field, least_jacobian(field)
    changed = least
    for _ in range(rounds):
        squeezed = changed < floor
        places = squeezed.nonzero().flip(1).cpu().numpy()
        if not len(places):
            break
        knots = functional.pad(squeezed.float(), (1,) * 6)
        for dim in range(3):
            knots = knots.unfold(dim, 2, 1).amax(-1)
        part.values.lerp_(blur(part.values, 0.7), knots)
        # Only cells that touch a changed knot can have changed.
        around = part.grid.index_to_lps(places), 3 * field.grid.spacing_mm.max()
        part, (start, stop) = field.around(*around), field.grid.span_of(*around)
        changed = least[array_slices(start, stop - 1)].copy_(least_jacobian(part))
    return field, float(least.min())


def round_trip(there: Image, back: Image) -> Tensor:
    """How far from each knot one ends, by going there and back."""
    return there.values + warp(back, there, "border").values


def halfway_to_inverse(there: Image, back: Image, most_mm: float) -> Image:
    """The mean of a field and the inverse of one that leads back. Where they differ by `most_mm`, the first stays."""
    missed = round_trip(there, back)
    half = missed.mul_((missed.square().sum(0).sqrt_() / most_mm - 1).clamp_(-0.5, 0))
    return Image(round_trip(Image(half, there.grid), there), there.grid)


def inverse_field(forward: Field, cover: Grid, steps: int = 40, tolerance_mm: float = 2e-3) -> Field:
    """The inverse of a field that does not fold, over a grid's box in the space that the field maps to.

    Newton's method, with steps that shrink wherever they overshoot: plain iteration diverges where tissue slides.
    """
    grid = cover.with_spacing(0.75 * forward.grid.spacing_mm.min()).widened(1)
    field = field_image(forward).values.contiguous()
    per_mm = np.linalg.inv(forward.grid.direction * forward.grid.spacing_mm).T
    jacobian = torch.stack([mixed(per_mm, slopes(component)) for component in field])
    jacobian += torch.eye(3, device=field.device)[..., None, None, None]
    to_unit = lps_to_unit(forward.grid)
    places = lattice(grid, to_unit, field).flatten(1)

    def found(values: Tensor, vectors: Tensor) -> Tensor:
        return sample(values, places + mixed(to_unit[:3, :3], vectors), "border")

    vectors = -found(field, torch.zeros_like(places))
    inverse, missed = vectors, vectors + found(field, vectors)
    unsolved, stride = torch.arange(places.shape[1], device=field.device), torch.ones_like(places[0])
    for _ in range(steps):
        keep = (missed.square().sum(0) > tolerance_mm**2).nonzero()[:, 0]
        if not len(keep):
            break
        unsolved, stride, places, vectors, missed = (t[..., keep] for t in (unsolved, stride, places, vectors, missed))
        rows = found(jacobian, vectors)
        columns = torch.stack([torch.linalg.cross(rows[n - 2], rows[n - 1], dim=0) for n in range(3)])
        determinant = (rows[0] * columns[0]).sum(0).clamp_min(0.05)
        tried = vectors - stride / determinant * (columns * missed[:, None]).sum(0)
        tried_miss = tried + found(field, tried)
        better = tried_miss.square().sum(0) < missed.square().sum(0)
        vectors, missed = torch.where(better, tried, vectors), torch.where(better, tried_miss, missed)
        stride = torch.where(better, (2 * stride).clamp_max(1), stride / 3)
        inverse[:, unsolved] = vectors
    return field_value(Image(inverse.view(3, *grid.shape), grid))
