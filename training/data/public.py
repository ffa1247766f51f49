"""Which public scans are trained on, which are held back, and whom to credit."""

from pathlib import Path

import numpy as np

from DLRegistrationLib import read_volume
from DLRegistrationLib.geometry import Volume

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"

VALIDATION_HEADS = [f"kbp{n:03}" for n in (13, 31, 62, 87, 114, 141, 187, 225, 265, 294)]
VALIDATION_CHESTS = ["LIDC-IDRI-0003", "Radiogenomics-R01-001"]

# This scan has no contours. The point is model-labelled, from a sagittal picture.
VISIBLE_FEMALE_SKULL_BASE_MM = (260.0, 259.0, 1586.0)

CHEST_CREDIT = (
    "5 chest CTs from The Cancer Imaging Archive: LIDC-IDRI (Armato et al., doi:10.7937/K9/TCIA.2015.LO9QL9SX, "
    "CC BY 3.0), 4D-Lung (Hugo et al., doi:10.7937/K9/TCIA.2016.ELN8YGLE, CC BY 3.0), NLST (National Lung Screening "
    "Trial Research Team, doi:10.7937/TCIA.HMQ8-J677, CC BY 4.0) and RIDER Lung CT (Zhao, Schwartz, Kris and Riely, "
    "doi:10.7937/K9/TCIA.2015.U1X8A5NR, CC BY 4.0)"
)
HEAD_CREDIT = (
    "71 head-neck CTs from OpenKBP (Babier, Zhang, Mahmood, Moore, Purdie, McNiven and Chan, Med. Phys. 48, 2021; "
    "MIT) and the Visible Human Project's female CT (courtesy of the U.S. National Library of Medicine)"
)
CREDITS = {
    "rigid": f"CT-CBCT pairs made from {HEAD_CREDIT}; as scans without a head, {CHEST_CREDIT}",
    "deformable": f"Pairs made from {CHEST_CREDIT}",
}

_BRAINSTEM, _CORD, _PAROTIDS, _LARYNX = 1, 2, 4 | 8, 32  # OpenKBP's bits
_SKULL_HU, _SKULL_ABOVE_BASE_MM = 300, 10


def scan_paths(data: Path, site: str, held_back: bool) -> dict[str, Path]:
    """The scans of "head-neck" or "chest" by patient: those for training, or those held back for validation."""
    paths = {path.name.removesuffix(".nii.gz"): path for path in sorted((data / site / "train").glob("*.nii.gz"))}
    validation = VALIDATION_HEADS + VALIDATION_CHESTS
    return {name: path for name, path in paths.items() if "labels" not in name and (name in validation) == held_back}


def _contours(scan: Path) -> Volume | None:
    path = scan.with_name(scan.name.replace(".nii", ".labels.nii"))
    return read_volume(path) if path.exists() else None


def skull_base_mm(scan: Path) -> np.ndarray:
    """The lower end of the contoured brainstem, which lies in the foramen magnum."""
    contours = _contours(scan)
    if contours is None:
        return np.array(VISIBLE_FEMALE_SKULL_BASE_MM)
    points_mm = contours.grid.index_to_lps(np.argwhere(contours.voxels & _BRAINSTEM)[:, ::-1])
    return points_mm[points_mm[:, 2] < points_mm[:, 2].min() + 4].mean(0)


def labels_of(path: Path, scan: Volume) -> Volume | None:
    """The paper's five structures. The skull, by threshold, and the parotids stand in for its eyes and optic nerves."""
    contours = _contours(path)
    if contours is None:
        return None
    above = scan.grid.points_mm()[..., 2] > skull_base_mm(path)[2] + _SKULL_ABOVE_BASE_MM
    masks = [
        above & (scan.voxels > _SKULL_HU),
        *(contours.voxels & bits > 0 for bits in (_PAROTIDS, _BRAINSTEM, _CORD, _LARYNX)),
    ]
    return Volume(np.select(masks, list(range(1, 6))).astype(np.uint8), scan.grid)
