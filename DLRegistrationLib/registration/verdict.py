"""Whether to trust a result, from evidence that needs no ground truth. Limits come from the validation patients."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..couch.local_match import LocalMatch
from ..geometry import Field, Rigid
from ..options import VERDICTS
from .field_refinement import Match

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


def rigid_doubts(part: str, evidence: RigidEvidence, bone_only: bool) -> list[Doubt]:
    poor = (
        f"The edges in the {part} agree poorly ({evidence.agreement:.2f} of 1): the match may be wrong, the scans may "
        "show different patients, or the anatomy may leave one direction undetermined."
    )
    # A skull is rigid, so all of it must agree. Organs move, so elsewhere the bones alone can vouch for a match.
    if part == "head":
        doubts = _unless_above(evidence.agreement, 0.7, 0.35, poor)
    elif evidence.agreement < 0.2 <= evidence.bone_agreement:
        doubts = [Doubt("check", f"The bones in the {part} agree, but the soft tissue does not: it may have moved.")]
    else:
        doubts = _unless_above(evidence.agreement, 0.6, 0.2, poor)
    small = f"The scans share only {evidence.shared_ml:.0f} ml of {'bone' if bone_only else 'tissue'} in the {part}."
    return doubts + _unless_above(evidence.shared_ml, 50, 2, small)


def lost_part_doubts(part: str, agreement: float) -> list[Doubt]:
    reason = f"No match was found for the {part} ({agreement:.2f} of 1), so the result leaves that part out."
    return [] if agreement >= LEAST_PART_AGREEMENT else [Doubt("check", reason)]


def field_doubts(match: Match, least_jacobian: float, has_lungs: bool) -> list[Doubt]:
    part = "lungs" if has_lungs else "body"
    no_lungs = "No lungs were found in the fixed scan, and the model is made for lungs."
    poor = (
        f"Detail in the {part} agrees poorly ({match.correlation:.2f} of 1): the match may be wrong, or the scans "
        "may show different patients."
    )
    patchy = f"{1 - match.share_matched:.0%} of the {part} did not find a match."
    cut = f"The moving scan covers only {match.share_seen:.0%} of the {part}; elsewhere the field is a guess."
    return [
        *([] if has_lungs else [Doubt("check", no_lungs)]),
        *(_unless_above(match.correlation, 0.6, 0.45, poor) or _unless_above(match.share_matched, 0.95, 0.5, patchy)),
        *_unless_above(match.share_seen, 0.9, 0.1, cut),
        *_unless_above(least_jacobian, 1e-3, 1e-3, "The field folds, so it has no inverse."),
    ]
