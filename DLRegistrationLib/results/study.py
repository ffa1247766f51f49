"""The clinical answers of a registered 4DCT: contours, their motion and union, ventilation and summed dose."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..anatomy.seams import seams_mm
from ..anatomy.tissue import AIR_HU
from ..clinic import motion
from ..clinic.carrying import Carrier, pulled
from ..clinic.cycle import cycle_gaps
from ..clinic.dose import DoseComparison, compare_doses, shares_of, summed, whole_dose
from ..clinic.projections import Projections
from ..clinic.trust import structure_verdict
from ..clinic.ventilation import Ventilation, ventilation
from ..errors import InputError
from ..geometry import Field, Grid, Structure, Volume
from ..io.breaths import NOT_GIVEN, phase_named
from .registration import Registration, inverse_of, warped_through

if TYPE_CHECKING:
    from .breath import Breath

_MOST_PLOTS = 4


class Study:
    """Each answer is worked out when it is first asked for.

    `gate` lists the phases of a gating window. `weights` are the phases' shares of the time. A structure that is
    drawn under its name on another phase too counts there as the physician's edit.
    """

    def __init__(
        self, breath: "Breath", gate: Sequence[str] | None = None, weights: Sequence[float] | None = None
    ) -> None:
        self._breath, self.labels, self._has_weights = breath, breath.labels, weights is not None
        self.reference = self.labels.index(breath.reference)
        self.gate = [self.labels[phase_named(self.labels, word)] for word in gate or ()]
        self.weights = shares_of(weights, len(self.labels), "phase")
        self.notes: list[str] = []
        self._fields = {
            label: finding.fixed_to_moving
            for label, finding in breath.findings.items()
            if finding.verdict != "failed" and isinstance(finding.fixed_to_moving, Field)
        }
        self._failed = [label for label in breath.findings if label not in self._fields]

    @cached_property
    def _drawn(self) -> dict[str, dict[str, Structure]]:
        """By name and phase."""
        drawn: dict[str, dict[str, Structure]] = {}
        for phase in sorted(self._breath.phases, key=lambda phase: phase.finding is not None):
            for one in phase.facts.records.structures:
                if one.depth and one.is_anatomy:
                    name = next((known for known in drawn if known.casefold() == one.name.casefold()), one.name)
                    drawn.setdefault(name, {})[phase.label] = replace(one, name=name)
        for phase in self._breath.phases:
            for one in phase.facts.records.edits:
                if one.depth and one.name in drawn:
                    drawn[one.name][phase.label] = one
        return drawn

    def _grid(self, label: str) -> Grid:
        facts = self._breath.phases[self.labels.index(label)].facts
        return (facts.identity or facts).grid

    @cached_property
    def structures(self) -> list[Structure]:
        """On the reference phase."""
        found = []
        for name, drawn in self._drawn.items():
            label = next((label for label in drawn if label not in self._failed), None)
            if label is None:
                self.notes.append(f"{name} is drawn only on a phase that failed, so it was not carried.")
            elif label == self._breath.reference:
                found.append(drawn[label])
            else:
                back = inverse_of(self._fields[label], self._cover([drawn[label]], label, lambda points: points))
                found.append(
                    Carrier(back, self._fields[label], self._grid(self._breath.reference)).structure(drawn[label])
                )
        followed = next(iter(self._breath.findings.values())).options["tumours"]
        for one in found:
            if one.is_tumour and one.name not in followed:
                self.notes.append(
                    f"{one.name} was not on the reference phase when that was registered. "
                    "If it touches the chest wall, register again with it."
                )
        return [one for one in found if one.depth]

    def _cover(self, structures: Sequence[Structure], label: str, mapping: Callable[[np.ndarray], np.ndarray]) -> Grid:
        grid = self._grid(label)
        corners_mm = np.vstack([one.depth.grid.corners_mm() for one in structures if one.depth])
        return grid.box(*grid.span_of(mapping(corners_mm), 30))

    @cached_property
    def contours(self) -> dict[str, list[Structure]]:
        """For each phase that did not fail, the structures in the order of `structures`."""
        contours = {self._breath.reference: self.structures}
        for label, field in self._fields.items() if self.structures else ():
            carrier = Carrier(field, inverse_of(field, self._cover(self.structures, label, field)), self._grid(label))
            contours[label] = [self._drawn[one.name].get(label) or carrier.structure(one) for one in self.structures]
        return contours

    def is_drawn(self, name: str, label: str) -> bool:
        return label in self._drawn[name]

    @cached_property
    def _inspected(self) -> dict[str, tuple[list[float], dict[str, str]]]:
        """For each phase, the heights of its binning artefacts and the verdict of each structure carried to it."""
        found = {}
        for phase in self._breath.phases:
            scan, field = phase.read(), self._fields.get(phase.label)
            carried = (one for one in self.structures if not self.is_drawn(one.name, phase.label))
            verdicts = (
                {one.name: structure_verdict(one, self._breath.fixed, scan, field) for one in carried} if field else {}
            )
            found[phase.label] = seams_mm(scan), verdicts
        return found

    def verdict_of(self, name: str, label: str) -> str:
        """Of a structure in a phase: "ok", "check", "failed", "not judged" or "drawn"."""
        return "failed" if label in self._failed else self._inspected[label][1].get(name, "drawn")

    @cached_property
    def trajectories(self) -> list[motion.Trajectory]:
        found = []
        for number, one in enumerate(self.structures):
            centres_mm, volumes_ml, flags = np.full((len(self.labels), 3), np.nan), list[float | None](), []
            for n, label in enumerate(self.labels):
                there = self.contours[label][number] if label in self.contours else None
                volumes_ml.append(there.volume_ml if there else None)
                flags.append(", ".join(self._flags(one, there, label)) if there else "failed")
                if there:
                    is_carried = label in self._fields and not self.is_drawn(one.name, label)
                    centres_mm[n] = motion.moved_centre_mm(one, self._fields[label]) if is_carried else there.centre_mm
            found.append(motion.Trajectory(one.name, self.labels, centres_mm, volumes_ml, flags))
        return found

    @property
    def leading_trajectories(self) -> list[motion.Trajectory]:
        """The few that are worth a plot, targets first."""
        order = sorted(range(len(self.structures)), key=lambda n: not self.structures[n].is_target)
        return [self.trajectories[n] for n in order[:_MOST_PLOTS]]

    def _flags(self, source: Structure, there: Structure, label: str) -> list[str]:
        flags = ["drawn"] * (label in self._fields and self.is_drawn(source.name, label))
        flags += {"check": ["matches poorly"], "failed": ["not found"]}.get(self.verdict_of(source.name, label), [])
        if there.depth:
            low_mm, high_mm = np.sort(Volume(there.depth.voxels > 0, there.depth.grid).bounds_mm()[:, 2])
            reach_mm = self._grid(label).spacing_mm[2]
            flags += ["binning artefact"] * any(
                low_mm - reach_mm < z < high_mm + reach_mm for z in self._inspected[label][0]
            )
        return flags + ["leaves the scan"] * self._is_cut(source, label)

    def _is_cut(self, source: Structure, label: str) -> bool:
        points_mm = self._samples_mm[source.name]
        return label in self._fields and bool(self._grid(label).holds(self._fields[label](points_mm)).mean() < 0.99)

    @cached_property
    def _samples_mm(self) -> dict[str, np.ndarray]:
        return {one.name: one.samples_mm(500) for one in self.structures}

    @cached_property
    def unions(self) -> list[Structure]:
        """Of each target but a PTV, on the reference's slices: over all phases, and over the gate."""
        found, gaps = [], cycle_gaps(self.labels)
        for number, one in enumerate(self.structures):
            if not (one.is_tumour or "CTV" in f"{one.kind} {one.name.upper()}"):
                continue
            for labels in filter(None, (self.labels, self.gate)):
                is_whole = all(
                    self.verdict_of(one.name, label) != "failed" and not self._is_cut(one, label) for label in labels
                )
                is_whole &= not any(set(gap) <= set(labels) for gap in gaps)
                is_whole &= labels is self.gate or NOT_GIVEN not in self._breath.left_out.values()
                name = (
                    "INCOMPLETE " * (not is_whole)
                    + motion.union_name(one)
                    + f" gated {labels[0]} to {labels[-1]}" * (labels is self.gate)
                )
                if parts := [self.contours[label][number] for label in labels if label in self.contours]:
                    found.append(motion.union(replace(one, name=name), parts, self._grid(self._breath.reference)))
        edits = self._breath.fixed.records.edits
        return found + [replace(one, name=f"{one.name}, edited") for one in edits if one.name not in self._drawn]

    @cached_property
    def amplitude(self) -> Volume | None:
        """How far each place of the reference phase travels, in mm."""
        if not self._fields:
            return None
        knots = next(iter(self._fields.values())).grid
        return motion.amplitude(self._fields, pulled(self._breath.fixed.thinned(3), knots, None, AIR_HU).voxels > -950)

    @cached_property
    def ventilation(self) -> Ventilation | None:
        """From end-exhale to end-inhale."""
        exhale, inhale = self._breath.end_exhale, self._breath.end_inhale
        if exhale == inhale or {exhale, inhale} & set(self._failed):
            return None
        field = self._fields.get(inhale)
        if exhale in self._fields:
            back = inverse_of(self._fields[exhale], self._grid(exhale))
            assert isinstance(back, Field)
            field = field.after(back) if field else back
        assert field
        scans = [self._breath.phases[self.labels.index(label)].read() for label in (exhale, inhale)]
        return ventilation(scans[0], scans[1], field)

    @cached_property
    def dose(self) -> DoseComparison | None:
        """The planned dose, and its sum over the phases on the reference."""
        try:
            own = [whole_dose(phase.facts.records) for phase in self._breath.phases]
            known = [dose for dose in own if dose]
            if not known:
                return None
            if self._failed:
                raise InputError("A phase failed.")
            if 1 < len(known) < len(own):
                raise InputError(f"{len(known)} of {len(own)} phases have a dose. Give one for each, or one for all.")
        except InputError as error:
            self.notes.append(f"No dose was accumulated. {error}")
            return None
        planned = own[self.reference] or known[0]
        parts = [
            ((dose or planned).values, self._fields.get(label), w)
            for dose, label, w in zip(own, self.labels, self.weights, strict=True)
        ]
        method = "Each phase's own dose" if all(own) else "One static dose, taken to hold in every phase,"
        method += f" is mapped to the reference phase and summed with {self.weights_in_words}. Interplay is ignored."
        total = replace(planned, name="Dose accumulated over the phases", values=summed(parts, planned.values.grid))
        return compare_doses(planned, total, method, self.structures)

    @property
    def weights_in_words(self) -> str:
        return f"the weights {', '.join(f'{w:.2f}' for w in self.weights)}" if self._has_weights else "equal weights"

    def projections(self, on_pair: Callable[[str, Registration], None] | None = None) -> dict[str, Volume]:
        """The average, the MIP and the mid-position CT, on the reference's grid. `on_pair` sees each phase go by."""
        fixed = self._breath.fixed
        sums, weights = Projections(fixed.grid), dict(zip(self.labels, self.weights.tolist(), strict=True))
        sums.add(fixed, fixed, weights[self._breath.reference])
        for label in self._breath.findings:
            pair = self._breath.pair(label)
            sums.add(pair.moving, pair.warped_volume, weights[label])
            if on_pair:
                on_pair(label, pair)
        found = {"average": sums.average(), "mip": sums.maximum()}
        if not self._failed:
            found["mid-position"] = sums.mid_position(
                list(self._fields.values()),
                [weights[label] for label in self._fields],
                lambda volume, field: warped_through(volume, fixed.grid, inverse_of(field, fixed.grid)),
            )
        return found
