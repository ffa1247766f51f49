"""Transforms as SimpleITK holds them."""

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
