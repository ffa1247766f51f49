"""A result in the scene as values again, with whatever has been drawn or edited since, for the worker to write."""

from ..io.records import Records, SceneScan
from ..steps import Steps
from .results import Result
from .rt_objects import doses_on, plans_on
from .segments import segmentations_on, segments_of


def scan_of(result: Result, number: int | None) -> Steps[SceneScan]:
    """The fixed scan, or a pair's moving scan."""
    role = "fixed" if number is None else f"moving{number}"
    volume = result.fixed() if number is None else next(p for p in result.pairs if p.number == number).moving()
    node, segments = result.node.GetNodeReference(role), []
    # Users put a scan and its drawings under the result's transform to look at them.
    unheeded = [pair.transform for pair in result.pairs]
    for segmentation in segmentations_on(node):
        segments += yield from segments_of(segmentation, unheeded)
    records = Records(plans=plans_on(node), doses=(yield from doses_on(node)))
    return SceneScan(volume.plain(), result.identity(role), segments, records)
