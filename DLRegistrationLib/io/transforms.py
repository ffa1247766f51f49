"""Transforms as SimpleITK holds them."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..geometry import Field, Rigid
from .volumes import placed


def sitk_transform(transform: Rigid | Field) -> sitk.Transform:
    if isinstance(transform, Field):
        vectors = sitk.GetImageFromArray(transform.vectors_mm.astype(np.float64), isVector=True)
        return sitk.DisplacementFieldTransform(placed(vectors, transform.grid))
    # Unlike Euler angles, a versor holds every rotation exactly.
    rigid = sitk.VersorRigid3DTransform()
    rigid.SetMatrix(transform.rotation.ravel().tolist())
    rigid.SetTranslation(transform.translation_mm.tolist())
    return rigid


def write_transform(transform: Rigid | Field, path: Path) -> None:
    # After a failed write, HDF5 crashes the process. So a full disk is found out first, with as many plain bytes.
    path.write_bytes(bytes(2**16 + (2 * transform.vectors_mm.nbytes if isinstance(transform, Field) else 0)))
    sitk.WriteTransform(sitk_transform(transform), str(path))
