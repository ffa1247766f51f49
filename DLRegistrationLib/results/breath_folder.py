"""Writing what a 4DCT's study found: volumes, tables, DICOM and the report."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..clinic import motion
from ..clinic.metrics import Metric, metrics_table
from ..clinic.report import Section, scans_section, write_report
from ..io.records import EXPORT_FOLDER
from ..io.tables import write_table
from ..options import Progress
from ..words import Table, as_file_name
from .outputs import write_masks, write_volumes
from .pair_report import dose_section, method_section, pair_metrics, pictures_of
from .registration import Registration
from .study import Study

if TYPE_CHECKING:
    from .breath import Breath


def write_study(
    breath: "Breath", study: Study, folder: Path, dicom: bool, anonymous: bool, progress: Progress
) -> tuple[dict[str, Any], list[str]]:
    """Returns its part of result.json, and notes on what was left out."""
    notes, metrics, fusions = list[str](), dict[str, list[Metric]](), []
    shown = breath.end_inhale if breath.end_inhale != breath.reference else breath.end_exhale

    def write_pair(label: str, pair: Registration) -> None:
        progress(len(metrics) / len(breath.phases), f"Writing {label}")
        (own := folder / str(breath.folder_of(label))).mkdir()
        notes.extend(pair.write(own, dicom, phase_contours=study.contours.get(label, [])))
        metrics[label] = pair_metrics(pair)
        fusions.extend([(f"{label} on {breath.reference}, before and after", pair.fusion)] * (label == shown))

    progress(0, "Carrying the contours")
    projections = study.projections(write_pair)
    progress(0.9, "Writing the maps and the report")
    air, dose = study.ventilation, study.dose
    maps = {"motion-amplitude": study.amplitude, "accumulated-dose": dose.after.values if dose else None}
    if air:
        maps |= {"ventilation-jacobian": air.by_jacobian, "ventilation-hu": air.by_hu, "lungs": air.lungs}
    write_volumes(projections | maps, folder)
    write_masks(study.unions, breath.fixed.grid, folder / "unions")
    tables = _tables(study)
    for name, table in tables.items():
        write_table(table, folder / f"{name}.csv")
    plots = pictures_of(*(motion.trajectory_plot(one, study.reference) for one in study.leading_trajectories))
    for number, (title, picture) in enumerate(plots, 1):
        picture.save(folder / f"plot-{number}-{as_file_name(title)}.png")
    if dicom and any(folder.glob(f"*/{EXPORT_FOLDER}")):
        from .dicom_export import write_study_objects

        write_study_objects(breath, study, projections, folder)

    phases: Table = {
        "Phase": breath.labels,
        "Lungs, ml": [round(phase.lung_ml) for phase in breath.phases],
        "Verdict": [phase.finding.verdict if phase.finding else "reference" for phase in breath.phases],
    }
    lines = [f"By lung volume, end-inhale is {breath.end_inhale} and end-exhale is {breath.end_exhale}."]
    lines += [f"Left out: {'a series' if anonymous else name}, {why}." for name, why in breath.left_out.items()]
    sections = [
        scans_section({"Reference phase": breath.fixed.identity}, anonymous),
        method_section(next(iter(breath.findings.values()))),
        Section(
            "Phases",
            [*lines, f"The average and the mid-position CT have {study.weights_in_words}.", *study.notes],
            [phases],
        ),
    ]
    if study.structures:
        unions = [f"{one.name}: {one.volume_ml:.1f} ml." for one in study.unions]
        sections.append(Section("Motion, peak to peak", unions, [tables["motion-range"]], plots))
    if air:
        sections.append(Section("Ventilation", ["Both are estimates, and depend on the registration."], [air.totals]))
    sections += [dose_section(dose)] if dose else []
    sections += [
        Section("Fusion", [f"{shown} on {breath.reference}."], pictures=fusions),
        Section("Measures", tables=[_by_phase(metrics)]),
    ]
    write_report(folder / "report.html", "4DCT registration", breath.verdict, breath.reasons, sections)
    ranges = {
        one.name: {
            "range_mm": one.range_mm.round(2).tolist(),
            "range_3d_mm": round(one.range_3d_mm, 2),
            "flags": one.flags,
            "verdicts": [study.verdict_of(one.name, label) for label in one.labels],
        }
        for one in study.trajectories
    }
    record = {
        "motion": ranges,
        "unions": {one.name: round(one.volume_ml, 2) for one in study.unions},
        "weights": study.weights.round(4).tolist(),
    }
    return record, [*notes, *study.notes]


def _tables(study: Study) -> dict[str, Table]:
    tables = {}
    if study.trajectories:
        tables["motion-range"] = motion.ranges_table(study.trajectories)
        tables["motion"] = motion.trajectories_table(study.trajectories, study.reference)
    if study.dose and study.structures:
        tables["dose"] = study.dose.table
    if study.ventilation:
        tables["ventilation"] = study.ventilation.totals
    return tables


def _by_phase(metrics: dict[str, list[Metric]]) -> Table:
    """What no phase could assess is said once."""
    assessed = {one.name for found in metrics.values() for one in found if one.outcome != "not assessed"}
    rows = [(label, one) for label, found in metrics.items() for one in found if one.outcome != "not assessed"]
    never = (
        one for found in metrics.values() for one in found if not any(name.startswith(one.name) for name in assessed)
    )
    rows += [("All", one) for one in {one.name: one for one in never}.values()]
    return {"Phase": [label for label, _ in rows]} | metrics_table([one for _, one in rows])
