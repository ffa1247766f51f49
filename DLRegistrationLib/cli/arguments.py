"""The commands and their flags. Each flag's name is that of the Python functions' option."""

import argparse
from pathlib import Path
from typing import NoReturn

from .. import __version__
from ..options import CBCT_ISOCENTERS, DEVICES, DOFS, FOCUSES, POSITIONS, TOLERANCE_MM

BAD_INPUT = 2


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"{self.prog}: {message}. See '{self.prog} --help'.\n")


def new_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="dlreg",
        description="Register radiotherapy scans. Research software, not a medical device.",
        epilog="Exit status: 0 for the verdicts ok and check, 2 for bad input, 3 for failed.",
    )
    parser.add_argument("--version", action="version", version=f"dlreg {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    demo = commands.add_parser("demo", help="register a head and a chest phantom, and print the true error")
    demo.add_argument("--out", type=Path, metavar="DIR", help="write a result folder for each phantom here")
    inspect = commands.add_parser("inspect", help="list what a DICOM export holds, and what would be used")
    rigid = commands.add_parser("rigid", help="register a head-neck CBCT to its planning CT, for the couch shift")
    course = commands.add_parser("course", help="register all CBCTs of a course, and compare with the online matches")
    deformable = commands.add_parser("deformable", help="register two chest CTs by a displacement field")
    breath = commands.add_parser("4dct", help="register a 4DCT's phases, for contours, motion, ventilation and dose")
    batch = commands.add_parser("batch", help="register the pairs of a manifest; a second run does what has changed")
    batch.add_argument("manifest", metavar="MANIFEST.csv", help="with the columns name, kind, fixed and moving")
    batch.add_argument("--scheduler", metavar="ADDRESS", help="a Dask cluster whose workers see the same files")
    batch.add_argument("--jobs", type=int, metavar="N", help="local processes; by default one for a GPU or four cores")
    _add_saving(batch)
    for command in (inspect, course, breath):
        command.add_argument("folder", metavar="FOLDER", help="a DICOM export, or its zip")
    _add_pair(rigid, "planning CT", "CBCT")
    _add_pair(deformable, "reference phase", "other phase")
    for command in (rigid, course, deformable, breath):
        _add_results(command)
    for command in (rigid, course):
        _add_match(command)
        _add_couch(command)
    course.add_argument("--series", metavar="SERIES", help="the planning CT, as 'dlreg inspect' lists it")
    course.add_argument("--online", metavar="TABLE", help="the shifts made at the machine, in place of the REG objects")
    breath.add_argument("--reference", metavar="LABEL", help="by default the phase that is drawn on, or end-exhale")
    breath.add_argument("--series", metavar="SERIES", help="of several 4DCTs, any series of the one that is meant")
    breath.add_argument("--phases", nargs="+", metavar="LABEL", help="use these phases, in this order")
    breath.add_argument("--gate", nargs="+", metavar="LABEL", help="the phases of a gating window, for a second union")
    for command, what in ((course, "fraction"), (breath, "phase")):
        command.add_argument("--weights", nargs="+", type=float, metavar="W", help=f"one for each {what}; else equal")
    for command in (deformable, breath, batch):
        command.add_argument(
            "--quick", action="store_true", help="register chests in under half the time, less precisely"
        )
    for command in (demo, rigid, course, deformable, breath, batch):
        command.add_argument("--model", metavar="NAME_OR_FILE", help="a shipped model's name, or a model file")
        command.add_argument("--device", choices=DEVICES, default="auto", help="auto (default) uses a GPU if it works")
        command.add_argument("--no-refine", dest="refine", action="store_false", help="stop after the network")
        command.add_argument("--overwrite", action="store_true", help="replace an earlier result in DIR")
    return parser


def _add_pair(command: argparse.ArgumentParser, fixed: str, moving: str) -> None:
    command.add_argument("fixed", metavar="FIXED", help=f"the {fixed}: a DICOM export, NIfTI, NRRD or MetaImage")
    command.add_argument("moving", metavar="MOVING", help=f"the {moving}; it may be in the same export")
    for role in ("fixed", "moving"):
        command.add_argument(f"--{role}-series", metavar="SERIES", help="as 'dlreg inspect' lists it")
    command.add_argument("--start", metavar="REG", help="start from this DICOM registration, and compare with it")
    command.add_argument("--landmarks", nargs="+", metavar="FILE", help="on each scan, to measure the error with")
    command.add_argument("--ignore-patient-id", action="store_true", help="go on though the patient IDs differ")


def _add_saving(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("result folder").add_argument
    add("--out", type=Path, metavar="DIR", required=True, help="the result folder")
    add("--no-dicom", dest="dicom", action="store_false", help="write no DICOM export")
    add("--anonymous", action="store_true", help="name neither the patient nor the scans in the report")


def _add_results(command: argparse.ArgumentParser) -> None:
    _add_saving(command)
    add = command.add_argument_group("contours, dose and measures").add_argument
    add("--structure", dest="structures", action="append", metavar="NAME_OR_MASK", help="carry only this; repeatable")
    add("--dose", metavar="FILE", help="a volume of Gy on the fixed scan, in place of its RTDOSE")
    add("--both-ways", action="store_true", help="also register the other way, to measure inverse consistency")


def _add_match(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("what to match").add_argument
    add(
        "--focus",
        choices=FOCUSES,
        default=FOCUSES[0],
        help="the head heeding the neck (default), the head alone, or all alike",
    )
    add("--roi", metavar="MASK_OR_STRUCTURE", help="only this mask, or a box around this structure; replaces --focus")
    add("--bone-only", action="store_true", help="match only at and beside bone")


def _add_couch(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("couch shift", "Give what DICOM does not say. Points are LPS millimetres.")
    add, either = group.add_argument, group.add_mutually_exclusive_group().add_argument
    add("--position", type=str.upper, choices=POSITIONS, help="the patient's, at treatment")
    add("--isocenter", nargs=3, type=float, metavar=("X", "Y", "Z"), help="the plan's, in the CT")
    either(
        "--cbct-isocenter", nargs=3, type=float, metavar=("X", "Y", "Z"), help="the machine's, in the CBCT as acquired"
    )
    either(
        "--cbct-isocenter-at",
        dest="cbct_isocenter",
        choices=CBCT_ISOCENTERS,
        help="the same: at the CBCT's marked acquisition isocentre, its centre, or the plan's isocentre",
    )
    add("--dof", type=int, choices=DOFS, default=6, help="the couch's degrees of freedom (default 6)")
    add(
        "--tolerance",
        dest="tolerance_mm",
        type=float,
        default=TOLERANCE_MM,
        metavar="MM",
        help="for targets and the cord (default %(default)g)",
    )
