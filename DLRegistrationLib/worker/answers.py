"""Gathering a result's clinical answers for the scene."""

import numpy as np

from ..clinic import motion
from ..clinic.answers import Answers
from ..clinic.dose import DoseComparison
from ..clinic.trust import distrust
from ..geometry import Volume
from ..io.records import Records
from ..results.breath import Breath
from ..results.course import Course
from ..results.registration import Registration
from .scans import segment_of


def answers_of(result: Registration | Breath | Course, with_maps: bool) -> Answers:
    if isinstance(result, Breath):
        return _of_breath(result, with_maps)
    if isinstance(result, Registration):
        return _of_pair(result)
    answers = Answers([[], *(_of_pair(result.pair(n), False).segments[1] for n in range(len(result.scans)))])
    _add_dose(answers, result.dose)
    answers.notes = result.notes
    return answers


def _of_pair(pair: Registration, with_doses: bool = True) -> Answers:
    answers = Answers([])
    for role, scan in {"fixed": pair.fixed, "moving": pair.moving}.items():
        carried = pair.carried.get(role, Records())
        answers.segments.append([segment_of(structure, scan.grid) for structure in carried.structures])
        for number, dose in enumerate(carried.doses if with_doses else (), 1):
            answers.volumes[f"{dose.name} on the {role} scan{f' {number}' * (number > 1)}"] = _known(dose.values)
    for comparison in pair.dose_comparisons()[:1] if with_doses else ():
        answers.tables["Dose"], answers.plots = comparison.table, list(filter(None, [comparison.plot]))
    return answers


def _of_breath(breath: Breath, with_maps: bool) -> Answers:
    study, reference = breath.study, breath.phases[breath.study.reference]
    answers = Answers([])
    for phase in (reference, *(phase for phase in breath.phases if phase.finding)):
        carried = [one for one in study.contours.get(phase.label, ()) if not study.is_drawn(one.name, phase.label)]
        answers.segments.append(
            [segment_of(one, phase.facts.grid) for one in carried + study.unions * (phase is reference)]
        )
    if study.trajectories:
        answers.tables["Motion range"] = motion.ranges_table(study.trajectories)
        answers.tables["Motion by phase"] = motion.trajectories_table(study.trajectories, study.reference)
    for one in study.leading_trajectories:
        answers.plots.append(motion.trajectory_plot(one, study.reference))
        ranges = "{:.1f} left-right, {:.1f} front-back, {:.1f} head-foot".format(*one.range_mm)
        answers.lines.append(f"{one.name} moves {ranges}, and {one.range_3d_mm:.1f} mm in all.")
    answers.lines += [f"{one.name}: {one.volume_ml:.1f} ml." for one in study.unions]
    _add_dose(answers, study.dose)
    if with_maps:
        names = {"average": "Average CT", "mip": "MIP", "mid-position": "Mid-position CT"}
        doubted: list[Volume] = []
        made = study.projections(lambda _, pair: doubted.append(distrust(pair.fixed, pair.warped_volume)))
        answers.volumes |= {names[name]: volume for name, volume in made.items()}
        answers.volumes["Distrust, in any phase"] = Volume(np.max([one.voxels for one in doubted], 0), doubted[0].grid)
        answers.volumes |= {"Motion amplitude, mm": study.amplitude} if study.amplitude else {}
        if air := study.ventilation:
            answers.volumes |= {"Ventilation by Jacobian": air.by_jacobian, "Ventilation by HU": air.by_hu}
            answers.tables["Ventilation"] = air.totals
    flagged = (
        (one.name, label, flag) for one in study.trajectories for label, flag in zip(one.labels, one.flags, strict=True)
    )
    answers.notes = study.notes + [
        f"{name} at {label}: {flag}." for name, label, flag in flagged if flag not in ("", "drawn")
    ]
    return answers


def _add_dose(answers: Answers, dose: DoseComparison | None) -> None:
    if dose:
        answers.volumes[dose.after.name], answers.tables["Dose"] = _known(dose.after.values), dose.table
        answers.plots += filter(None, [dose.plot])
        answers.lines.append(dose.method)


def _known(dose: Volume) -> Volume:
    return Volume(np.nan_to_num(dose.voxels), dose.grid)
