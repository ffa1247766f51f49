"""RT Plan and RT Ion Plan."""

import numpy as np
from pydicom import Dataset

from ..records import Plan
from .files import code, decimals, items, text


def read_plan(dataset: Dataset) -> Plan:
    beams = items(dataset, "BeamSequence") + items(dataset, "IonBeamSequence")
    treating = [beam for beam in beams if code(beam, "TreatmentDeliveryType") in ("", "TREATMENT")]
    isocentres: list[np.ndarray] = []
    for beam in beams:
        for first in (items(beam, "ControlPointSequence") + items(beam, "IonControlPointSequence"))[:1]:
            point_mm = decimals(first, "IsocenterPosition")
            if len(point_mm) and all(np.linalg.norm(point_mm.reshape(3) - known) > 0.1 for known in isocentres):
                isocentres.append(point_mm)
    positions = {code(setup, "PatientPosition") for setup in items(dataset, "PatientSetupSequence")} - {""}
    fractions = [code(group, "NumberOfFractionsPlanned") for group in items(dataset, "FractionGroupSequence")]
    return Plan(
        text(dataset, "RTPlanLabel"),
        np.reshape(isocentres, (-1, 3)),
        tuple(sorted(positions)),
        int(fractions[0]) if len(fractions) == 1 and fractions[0] else None,
        len(treating),
        code(dataset, "SOPInstanceUID"),
    )
