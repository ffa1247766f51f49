"""What a registration yields for the clinic, on its way to Slicer."""

from dataclasses import dataclass, field

from ..geometry import Volume
from ..io.records import Segment
from ..words import Plot, Table


@dataclass(eq=False)
class Answers:
    segments: list[list[Segment]]  # on the fixed scan, and then on each moving scan
    volumes: dict[str, Volume] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)
    plots: list[Plot] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
