"""Writing a CT series."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydicom import Dataset, uid

from ...anatomy.tissue import AIR_HU
from ...geometry import Volume
from ..records import Identity
from .writing import PURPOSE, decimal_strings, fill, new_object, new_uid, save, stamp_content


def write_series(
    volume: Volume, scan: Identity, description: str, folder: Path, sources: Sequence[Dataset] = ()
) -> None:
    """A volume in a scan's frame. Values are rounded to whole HU."""
    grid, image = volume.grid, new_object(scan, uid.CTImageStorage, "CT", description)
    stamp_content(image)
    fill(
        image,
        ImageType=["DERIVED", "SECONDARY", "AXIAL"],
        DerivationDescription=PURPOSE,
        PatientPosition=scan["PatientPosition"],
        Laterality=None,
        KVP=None,
        AcquisitionNumber=None,
        SliceThickness=decimal_strings(grid.spacing_mm[2])[0],
        PixelSpacing=decimal_strings(grid.spacing_mm[1::-1]),
        ImageOrientationPatient=decimal_strings(grid.direction.T[:2]),
        RescaleSlope=1,
        RescaleIntercept=0,
        RescaleType="HU",
        **({"SourceInstanceSequence": list(sources)} if sources else {}),
    )
    folder.mkdir()
    for k, plane in enumerate(volume.voxels):
        stored = np.nan_to_num(plane, nan=AIR_HU).clip(-(2**15), 2**15 - 1).round().astype("<i2")
        image.set_pixel_data(stored, "MONOCHROME2", 16, generate_instance_uid=False)
        image.SOPInstanceUID, image.InstanceNumber = new_uid(), k + 1
        image.ImagePositionPatient = decimal_strings(grid.index_to_lps((0, 0, k)))
        save(image, folder / f"{k + 1:04}.dcm")
