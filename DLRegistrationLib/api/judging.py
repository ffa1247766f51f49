"""What the scans' records add to the verdict."""

from dataclasses import replace

from ..clinic.trust import structure_doubt, structure_verdict
from ..geometry import Volume
from ..io.volumes import LoadedVolume
from ..results.finding import Finding

_SWAPPED = "The fixed scan is a CBCT and the moving scan is none, so they seem to be swapped."


def judged(finding: Finding, fixed: LoadedVolume, moving: Volume) -> Finding:
    """A tumour that was left behind makes the whole result doubtful."""
    if finding.verdict == "failed":
        return finding
    doubts, verdicts = [], {}
    for one in fixed.records.structures if finding.kind != "rigid" else ():
        if one.depth and one.is_anatomy:
            verdicts[one.name] = verdict = structure_verdict(one, fixed, moving, finding.fixed_to_moving)
            doubts += [structure_doubt(one.name, verdict)] * (one.is_target and verdict in ("check", "failed"))
    other = getattr(moving, "identity", None)
    if finding.kind == "rigid" and fixed.identity and other and fixed.identity.is_cbct and not other.is_cbct:
        doubts.append(_SWAPPED)
    verdict = "check" if doubts else finding.verdict
    return replace(finding, verdict=verdict, reasons=finding.reasons + doubts, structure_verdicts=verdicts)
