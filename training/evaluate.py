"""The papers' tables for any models: python -m training.evaluate DATA MODEL [MODEL ...]"""

import argparse
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file
from scipy import stats

from DLRegistrationLib import InputError
from DLRegistrationLib.catalogue import find_model, read_card, write_model
from DLRegistrationLib.compute.device import choose_device
from DLRegistrationLib.geometry import Field, Rigid
from DLRegistrationLib.options import DEVICES, FOCUSES

from . import metrics
from .alignment import Elastic
from .data.cases import Case, Scans
from .data.sources import read_cases
from .data.splits import FOLDS, with_splits
from .methods import MODES, NO_MODEL, Contest
from .recipes import PRESETS

Figures = dict[str, float]
Table = dict[str, dict[str, Figures]]  # by method, then by case
_BEFORE = "before"


@torch.inference_mode()
def evaluate(
    cases: list[Case], models: Sequence[str], modes: Sequence[str], focus: str = FOCUSES[0], device: str = "auto"
) -> Table:
    """A model's name may hold {fold}. Each case then gets the mean over the folds' models that test it."""
    files = {model: _files(model, cases) for model in models if model != NO_MODEL}
    kinds = {read_card(path).kind for by_case in files.values() for paths in by_case.values() for path in paths}
    if len(kinds) != 1:
        raise InputError("Give at least one model, and only models of one kind: rigid or deformable.")
    kind, where = kinds.pop(), choose_device(device)[0]
    table: Table = defaultdict(dict)
    for case in (case for case in cases if all(by_case[case.name] for by_case in files.values())):
        scans = case.read()
        if scans.moving is None:
            continue
        contest = Contest(kind, scans.fixed, scans.moving, where, focus)
        likeness = metrics.Likeness(contest.fixed, contest.moving, contest.box_mm(), body_only=kind == "rigid")
        if scans.fixed_labels and not scans.moving_labels:
            labels = Elastic.of(scans.fixed, scans.moving, kind).labels_on_moving(scans.fixed_labels, scans.moving.grid)
            scans = replace(scans, moving_labels=labels)
        table[_BEFORE][case.name] = _measure(scans, likeness, contest.start)
        for model in models:
            for mode in ["full"] if model == NO_MODEL else modes:
                runs = []
                for path in files[model][case.name] if model in files else [None]:
                    began, found = time.perf_counter(), contest.register(path, mode)
                    seconds = time.perf_counter() - began
                    runs.append(_measure(scans, likeness, found) | {"Seconds": seconds})
                name = Path(model).stem + (f", {mode}" if len(modes) > 1 and model in files else "")
                table[name][case.name] = {key: float(np.mean([run[key] for run in runs])) for key in runs[0]}
    if not table:
        raise InputError("There is no pair to test on.")
    return table


def _files(model: str, cases: list[Case]) -> dict[str, list[Path]]:
    if "{fold}" not in model:
        return {case.name: [find_model(model)] for case in cases}
    files: dict[str, list[Path]] = {case.name: [] for case in cases}
    for fold in range(FOLDS):
        path = Path(model.replace("{fold}", str(fold)))
        for case in with_splits(cases, "folds", fold):
            files[case.name] += [path] if case.split == "test" and path.exists() else []
    return files


def _measure(scans: Scans, likeness: metrics.Likeness, found: Rigid | Field) -> Figures:
    assert scans.moving
    figures = metrics.landmark_errors(scans.landmarks, found, scans.moving.grid) if scans.landmarks else {}
    if scans.fixed_labels and scans.moving_labels:
        figures |= metrics.dice(scans.fixed_labels, scans.moving_labels, found)
    return figures | likeness.of(found) | (likeness.folded(found) if isinstance(found, Field) else {})


def report(table: Table) -> str:
    """Markdown: means and deviations, paired t-tests against the first model, and each case's landmark error."""
    methods, cases = list(table), list(table[_BEFORE])
    measures = list(
        dict.fromkeys(key for method in methods[::-1] for figures in table[method].values() for key in figures)
    )

    def values(method: str, measure: str) -> np.ndarray:
        return np.array([table[method][case].get(measure, np.nan) for case in cases])

    def spread(method: str, measure: str) -> str:
        known = values(method, measure)[np.isfinite(values(method, measure))]
        return f"{known.mean():.3g} ± {known.std(ddof=len(known) > 1):.2g}" if len(known) else ""

    def p_value(method: str, measure: str) -> str:
        differences = values(method, measure) - values(methods[1], measure)
        differences = differences[np.isfinite(differences)]
        return f"{stats.ttest_1samp(differences, 0).pvalue:.2g}" if len(differences) > 1 and np.ptp(differences) else ""

    parts = {
        f"Mean ± SD over {len(cases)} pairs": [
            ["Method", *measures],
            *([m, *(spread(m, x) for x in measures)] for m in methods),
        ],
        f"p of a two-sided paired t-test against {methods[1]}": [
            ["Method", *measures],
            *([m, *(p_value(m, x) for x in measures)] for m in methods if m != methods[1]),
        ],
    }
    for measure in (measure for measure in measures if measure.startswith("TRE")):
        columns = [[f"{value:.2f}" for value in values(method, measure)] for method in methods]
        parts[measure] = [["Case", *methods], *map(list, zip(cases, *columns, strict=True))]
    lines = []
    for title, (header, *rows) in parts.items():
        lines += [title, "", *(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)), ""]
    return "\n".join(lines)


def record(model: Path, table: Table, described: str) -> None:
    """Write the first group's landmark error into the model's card."""
    alone, refined = (table[f"{model.stem}, {mode}"] for mode in ("no-refine", "full"))
    measure = next((key for figures in alone.values() for key in figures if key.startswith("TRE")), None)
    if measure is None:
        raise InputError("An error can be recorded only for pairs with landmarks.")
    errors_mm = [[figures[measure] for figures in cases.values() if measure in figures] for cases in (alone, refined)]
    group = measure.removeprefix("TRE").removesuffix(", mm")
    text = (
        f"Mean{group} error on {len(errors_mm[0])} {described}: "
        f"{np.mean(errors_mm[0]):.2f} mm alone, {np.mean(errors_mm[1]):.2f} mm with refinement."
    )
    weights = {name: values.copy() for name, values in load_file(model).items()}
    write_model(unfinished := model.with_suffix(".unfinished"), replace(read_card(model), measured_error=text), weights)
    unfinished.replace(model)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m training.evaluate", description=__doc__)
    parser.add_argument("data", type=Path, help="a manifest, or a DIR-Lab or Learn2Reg folder")
    parser.add_argument(
        "models", nargs="+", help=f"names or files, which may hold {{fold}}; '{NO_MODEL}' is that alone"
    )
    parser.add_argument(
        "--modes", nargs="+", choices=MODES, default=list(MODES), help="; ".join(map(": ".join, MODES.items()))
    )
    parser.add_argument("--held-out-by", choices=PRESETS, help="only the patients that this preset did not train on")
    parser.add_argument("--focus", choices=FOCUSES, default=FOCUSES[0])
    parser.add_argument("--device", choices=DEVICES, default="auto")
    parser.add_argument(
        "--record", metavar="PAIRS", help="write the first model's error into its card, as that on PAIRS"
    )
    options = parser.parse_args(arguments)
    if options.record and not ({"no-refine", "full"} <= set(options.modes) and Path(options.models[0]).is_file()):
        parser.error("--record needs a model file, and the modes no-refine and full")
    if len({Path(model).stem for model in options.models}) < len(options.models):
        parser.error("the models need different file names, since those name the rows")
    try:
        cases = read_cases(options.data)[1]
        if options.held_out_by:
            cases = with_splits(cases, PRESETS[options.held_out_by].splits)
        held_out = ([case for case in cases if case.split == split] for split in ("test", "validation"))
        cases = next(filter(None, held_out), [case for case in cases if not case.split])
        if not cases:
            raise InputError("All the patients are in the training split.")
        table = evaluate(cases, options.models, options.modes, options.focus, options.device)
        print(report(table))
        if options.record:
            record(Path(options.models[0]), table, options.record)
    except InputError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
