"""What a pair's report says."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from ..clinic.dose import DoseComparison
from ..clinic.metrics import Metric, contour_metrics, distance_metric, jacobian_metric, metrics_table
from ..clinic.plots import plot_picture
from ..clinic.report import Section, scans_section, write_report
from ..clinic.tissue import shared_tissue_mm
from ..geometry import Rigid
from ..words import COUCH_ORDER, Plot, comparison_in_words
from .finding import Finding

if TYPE_CHECKING:
    from .registration import Registration

NUDGED = "The match was NUDGED by hand. The numbers below follow it; the match's own checks are of the automatic one."


def write_pair_report(pair: "Registration", path: Path, anonymous: bool) -> None:
    sections = [
        scans_section({"Fixed": pair.fixed.identity, "Moving": pair.moving.identity}, anonymous),
        method_section(pair),
    ]
    if correction := pair.correction:
        sources = correction.found.source_lines()
        sections.append(
            Section("Couch correction", [*correction.lines(), *([COUCH_ORDER, *sources] if correction.shift else [])])
        )
        if correction.remainders:
            after = f"the {correction.setup.dof}-degree correction" if correction.shift else "the match"
            line = f"Estimated from the images, after {after}. "
            line += f"Tolerance for targets and the cord: {correction.setup.tolerance_mm:g} mm."
            sections.append(Section("Error that remains", [line], [correction.table()]))
    sections.append(Section("Fusion", pictures=[("Three planes before and after registration", pair.fusion)]))
    sections.append(
        Section("Measures", list(map(comparison_in_words, pair.comparisons)), [metrics_table(pair_metrics(pair))])
    )
    sections += [dose_section(one) for one in pair.dose_comparisons()]
    reasons = [NUDGED] * pair.is_nudged + pair.reasons
    write_report(path, f"{pair.kind.capitalize()} registration", pair.verdict, reasons, sections)


def method_section(finding: Finding) -> Section:
    words = {
        name: ", ".join(value) if isinstance(value, list) else {True: "yes", False: "no"}.get(value, value)
        for name, value in finding.options.items()
    }
    options = "; ".join(f"{name.replace('_', ' ')}: {text}" for name, text in words.items() if text)
    lines = [f"Model {finding.model}, on the {finding.device.upper()}. Settings: {options}."]
    if isinstance(finding.fixed_to_moving, Rigid) and finding.verdict != "failed":
        rows = (", ".join(f"{value:.5f}" for value in row) for row in finding.fixed_to_moving.matrix[:3])
        lines.append(f"From fixed points to moving points, in LPS mm: [{'; '.join(rows)}].")
    return Section("Method", lines)


def pair_metrics(pair: "Registration") -> list[Metric]:
    voxel_mm = max(float(scan.grid.spacing_mm.max()) for scan in (pair.fixed, pair.moving))
    tissue_mm, round_trip_mm = shared_tissue_mm(pair.fixed, pair.moving, pair.fixed_to_moving), np.zeros(0)
    if pair.reverse:
        round_trip_mm = np.linalg.norm(pair.reverse(pair.fixed_to_moving(tissue_mm)) - tissue_mm, axis=1)
    drawn = {one.name.casefold(): one for one in pair.moving.records.structures if one.depth and one.is_anatomy}
    twins = [
        one
        for one in pair.fixed.records.structures
        if one.depth and one.name.casefold() in drawn and one.kind != "EXTERNAL"
    ]
    carried = [(pair.to_moving.structure(one), drawn[one.name.casefold()]) for one in twins]
    return [
        distance_metric("Target registration error", pair.landmark_errors_mm(), voxel_mm, "Needs landmarks"),
        *contour_metrics(carried, voxel_mm),
        jacobian_metric(pair.fixed_to_moving, tissue_mm),
        distance_metric("Inverse consistency", round_trip_mm, voxel_mm, "Needs a second registration, the other way"),
    ]


def pictures_of(*plots: Plot | None) -> list[tuple[str, Image.Image]]:
    return [(plot.title, plot_picture(plot)) for plot in plots if plot]


def dose_section(comparison: DoseComparison) -> Section:
    lines = [comparison.method, "This is an estimate. Dose mapping lies outside TG-132, so nothing above validates it."]
    return Section("Dose", lines, [comparison.table], pictures_of(comparison.plot))
