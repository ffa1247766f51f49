"""Which stored values mean air and soft tissue."""

import numpy as np


def air_and_water(voxels: np.ndarray) -> tuple[float, float]:
    """The stored values of air and of soft tissue. A CBCT's are often far from -1000 and 0."""
    values = np.sort(voxels[np.isfinite(voxels)].astype(np.float32))
    if not len(values) or values[0] == values[-1]:
        return -1000.0, 0.0
    varied = values[values > values[0]]
    # One value far below air's is padding outside the field of view.
    padded = values[0] < -1100 and varied[0] < -500
    air = float(varied[len(varied) // 500] if padded else values[len(values) // 500])
    bright = float(varied[len(varied) * 99 // 100])
    water = float(np.median(varied[varied >= air + 0.3 * (bright - air)]))
    calibrated = abs(air + 1000) < 150 and abs(water) < 120
    return (-1000.0, 0.0) if calibrated or water <= air else (air, water)
