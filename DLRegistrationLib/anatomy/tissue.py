"""Which stored values mean air and soft tissue, and what lies behind tissue."""

import numpy as np

AIR_HU = -1000.0


def air_and_water(voxels: np.ndarray) -> tuple[float, float]:
    """The stored values of air and of soft tissue. A CBCT's are often far from -1000 and 0."""
    values = np.sort(voxels[np.isfinite(voxels)].astype(np.float32))
    if not len(values) or values[0] == values[-1]:
        return AIR_HU, 0.0
    varied = values[values > values[0]]
    # One value far below air's is padding outside the field of view.
    padded = values[0] < -1100 and varied[0] < -500
    air = float(varied[len(varied) // 500] if padded else values[len(values) // 500])
    bright = float(varied[len(varied) * 99 // 100])
    water = float(np.median(varied[varied >= air + 0.3 * (bright - air)]))
    calibrated = abs(air + 1000) < 150 and abs(water) < 120
    return (AIR_HU, 0.0) if calibrated or water <= air else (air, water)


def padded_type(stored: np.dtype) -> np.dtype:
    """The narrowest type for a resampled scan: it must hold the scan's values and AIR_HU."""
    return np.dtype(np.int16 if np.can_cast(stored, np.int16) else np.float32)


def shadows(solid: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Whether there is solid before each voxel along an axis, and whether there is after it."""
    return np.logical_or.accumulate(solid, axis), np.flip(np.logical_or.accumulate(np.flip(solid, axis), axis), axis)
