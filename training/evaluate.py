"""Measure a model on the validation cases and record that in its card: python -m training.evaluate MODEL CASES"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

import DLRegistrationLib as dlr
from DLRegistrationLib.catalogue import read_card, write_model


def mean_error_mm(result: dlr.Registration, case: Path, group: str) -> float:
    rows = np.loadtxt(case / "points.csv", str, delimiter=",", skiprows=1)
    points_mm = rows[rows[:, 0] == group, 1:].astype(float)
    return float(np.linalg.norm(result.fixed_to_moving(points_mm[:, :3]) - points_mm[:, 3:], axis=1).mean())


def evaluate(model: Path, cases: Path) -> None:
    card = read_card(model)
    group, pattern = ("head", "rigid-*-kbp*") if card.kind == "rigid" else ("lung", "lung-fine-*")
    folders = sorted(cases.glob(pattern))
    if not folders:
        raise SystemExit(f"There are no {pattern} cases in {cases}. Make them with training.validation_cases.")

    def error_mm(case: Path, refine: bool) -> float:
        scans = case / "fixed.nii", case / "moving.nii"
        if card.kind == "rigid":
            return mean_error_mm(dlr.register_rigid(*scans, focus="head", model=model, refine=refine), case, group)
        return mean_error_mm(dlr.register_deformable(*scans, model=model, refine=refine), case, group)

    alone, refined = (np.mean([error_mm(case, refine) for case in folders]) for refine in (False, True))
    measured = (
        f"Mean {group} error on {len(folders)} simulated pairs of held-back patients: {alone:.2f} mm alone, "
        f"{refined:.2f} mm with refinement. Errors on real pairs are larger."
    )
    print(measured)
    weights = {name: values.copy() for name, values in load_file(model).items()}
    write_model(model, replace(card, measured_error=measured), weights)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("cases", type=Path)
    evaluate(**vars(parser.parse_args()))
