"""Whether to trust a result, from evidence that needs no ground truth. Limits come from the validation patients."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..couch.local_match import LocalMatch
from ..geometry import Field, Rigid
from ..options import VERDICTS
from .preprocessing import Scan

Verdict = Literal["ok", "check", "failed"]


@dataclass(frozen=True)
class Doubt:
    verdict: Verdict
    reason: str


@dataclass(frozen=True)
class Outcome:
    fixed_to_moving: Rigid | Field
    doubts: list[Doubt]
    evidence: dict[str, float]
    centre_mm: np.ndarray  # a point of the fixed scan in the midst of what was matched
    local_match: LocalMatch | None = None  # of a rigid result

    @property
    def verdict(self) -> Verdict:
        return max((doubt.verdict for doubt in self.doubts), key=VERDICTS.index, default="ok")


def _unless_above(value: float, check: float, failed: float, reason: str) -> list[Doubt]:
    """Written so that NaN fails."""
    return [] if value >= check else [Doubt("check" if value >= failed else "failed", reason)]


LEAST_PART_AGREEMENT = 0.25
NO_HEAD = Doubt("check", "No head was found where the scans overlap, so the whole overlap was registered.")


@dataclass(frozen=True)
class RigidEvidence:
    agreement: float
    bone_agreement: float
    shared_ml: float
    rival: float
    round_trip_mm: float


def rigid_doubts(part: str, evidence: RigidEvidence, bone_only: bool) -> list[Doubt]:
    poor = (
        f"The edges in the {part} agree poorly ({evidence.agreement:.2f} of 1): the match may be wrong, the scans may "
        "show different patients or body parts, or the anatomy may leave one direction undetermined."
    )
    # A skull vouches for a head, whatever weight has been lost. Elsewhere the bones alone leave a doubt.
    if part == "head":
        doubts = _unless_above(max(evidence.agreement, evidence.bone_agreement), 0.73, 0.35, poor)
    elif evidence.agreement < 0.2 <= evidence.bone_agreement:
        doubts = [Doubt("check", f"The bones in the {part} agree, but the soft tissue does not: it may have moved.")]
    else:
        doubts = _unless_above(evidence.agreement, 0.6, 0.2, poor)
    small = f"The scans share only {evidence.shared_ml:.0f} ml of {'bone' if bone_only else 'tissue'} in the {part}."
    apart = f"The match is not well determined: the other way round, it ends {evidence.round_trip_mm:.1f} mm away."
    doubts = doubts or _rival_doubts(evidence.rival) or _unless_above(-evidence.round_trip_mm, -1.5, -np.inf, apart)
    return doubts + _unless_above(evidence.shared_ml, 50, 2, small)


def _rival_doubts(rival: float) -> list[Doubt]:
    return _unless_above(-rival, -0.9, -np.inf, "Another place fits nearly as well, such as the next vertebra.")


def unlike_ct_doubts(scans: Sequence[Scan]) -> list[Doubt]:
    """Only as a likely cause of other doubts, since many a good CBCT is not calibrated."""
    return [
        Doubt(
            "check",
            f"The {role} scan's values are not HU. If it is an MR, a PET or a dose, it cannot be registered here.",
        )
        for role, scan in zip(("fixed", "moving"), scans, strict=True)
        if scan.air > -500
    ]


def lost_part_doubts(part: str, agreement: float) -> list[Doubt]:
    reason = f"No match was found for the {part} ({agreement:.2f} of 1), so the result leaves that part out."
    return [] if agreement >= LEAST_PART_AGREEMENT else [Doubt("check", reason)]


def field_doubts(evidence: dict[str, float], has_lungs: bool) -> list[Doubt]:
    part, correlation, matched = "lungs" if has_lungs else "body", evidence["correlation"], evidence["share_matched"]
    consistent, ratio = evidence.get("share_consistent", np.nan), evidence.get("volume_ratio", 1)
    no_lungs = "No lungs were found in the fixed scan, and the model is made for lungs."
    poor = (
        f"Detail in the {part} agrees poorly ({correlation:.2f} of 1): the match may be wrong, or the scans "
        "may show different patients or body parts."
    )
    patchy = f"{1 - matched:.0%} of the {part} did not find a match."
    cut = f"The moving scan covers only {evidence['share_seen']:.0%} of the {part}; elsewhere the field is a guess."
    apart = f"Matching the other way round disagrees in {1 - consistent:.0%} of the {part}."
    swollen = (
        f"The lungs are {ratio:.2f} times as large in the moving scan, which no breath explains. Is its spacing right?"
    )
    # Noise lowers the likeness of a right match too, but only a right one is found again from the other side.
    least_correlation, least_matched = (0.47, 0.7) if consistent >= 0.97 else (0.6, 0.95)
    return [
        *([] if has_lungs else [Doubt("check", no_lungs)]),
        *(
            _unless_above(correlation, least_correlation, 0.45, poor)
            or _unless_above(matched, least_matched, 0.5, patchy)
        ),
        *_unless_above(evidence["share_seen"], 0.9, 0.1, cut),
        *_unless_above(evidence.get("share_consistent", 1), 0.75, 0, apart),
        *_unless_above(min(ratio, 1 / max(ratio, 1e-6)), 0.47, -np.inf, swollen),
        *_unless_above(evidence["least_jacobian"], 1e-3, 1e-3, "The field folds, so it has no inverse."),
    ]
