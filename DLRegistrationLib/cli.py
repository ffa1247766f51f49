"""The command line, dlreg. It imports nothing heavy until its arguments are known to be good."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import DLRegistrationLib as dlr

from .errors import InputError
from .options import DEVICES, FOCUSES
from .words import comparison_in_words, printable

if TYPE_CHECKING:
    from .results.breath import Breath
    from .results.registration import Registration

_BAD_INPUT, _FAILED, _INTERRUPTED = 2, 3, 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(_BAD_INPUT, f"{self.prog}: {message}. See '{self.prog} --help'.\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="dlreg",
        description="Register radiotherapy scans. Research software, not a medical device.",
        epilog="Exit status: 0 for the verdicts ok and check, 2 for bad input, 3 for failed.",
    )
    parser.add_argument("--version", action="version", version=f"dlreg {dlr.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    demo = commands.add_parser("demo", help="register a head and a chest phantom, and print the true error")
    demo.add_argument("--out", type=Path, metavar="DIR", help="write a result folder for each phantom here")
    rigid = commands.add_parser("rigid", help="register a head-neck CBCT to its planning CT")
    deformable = commands.add_parser("deformable", help="register two chest CTs by a displacement field")
    breath = commands.add_parser("4dct", help="find a 4DCT's phases, and register each to one of them")
    inspect = commands.add_parser("inspect", help="list what a DICOM export holds, and what would be used")
    for command in (breath, inspect):
        command.add_argument("folder", metavar="FOLDER", help="a DICOM export or its zip, or a folder of volume files")
    breath.add_argument("--reference", metavar="LABEL", help="by default the phase with the least lung volume")
    breath.add_argument("--series", metavar="SERIES", help="of several 4DCTs, any series of the one that is meant")
    breath.add_argument("--phases", nargs="+", metavar="LABEL", help="use these phases, in this order")
    for command, fixed, moving in ((rigid, "planning CT", "CBCT"), (deformable, "reference phase", "other phase")):
        command.add_argument("fixed", metavar="FIXED", help=f"the {fixed}: a DICOM export, NIfTI, NRRD or MetaImage")
        command.add_argument("moving", metavar="MOVING", help=f"the {moving}; it may be in the same export")
        for role in ("fixed", "moving"):
            command.add_argument(f"--{role}-series", metavar="SERIES", help="as 'dlreg inspect' lists it")
        command.add_argument("--start", metavar="REG", help="start from this DICOM registration, and compare with it")
        command.add_argument("--landmarks", nargs="+", metavar="FILE", help="on each scan, to measure the error with")
        command.add_argument("--ignore-patient-id", action="store_true", help="go on though the patient IDs differ")
    for command in (rigid, deformable, breath):
        command.add_argument("--out", type=Path, metavar="DIR", required=True, help="the result folder")
        command.add_argument("--no-dicom", dest="dicom", action="store_false", help="write no DICOM export")
    rigid.add_argument(
        "--focus",
        choices=FOCUSES,
        default=FOCUSES[0],
        help="the head while heeding the neck (default), the skull alone, or all tissue alike",
    )
    rigid.add_argument("--roi", metavar="MASK", help="match only within this mask of the fixed scan; replaces --focus")
    rigid.add_argument("--bone-only", action="store_true", help="match only at and beside bone")
    for command in (demo, rigid, deformable, breath):
        command.add_argument("--model", metavar="NAME_OR_FILE", help="a shipped model's name, or a model file")
        command.add_argument("--device", choices=DEVICES, default="auto", help="auto (default) uses a GPU if it works")
        command.add_argument("--no-refine", dest="refine", action="store_false", help="stop after the network")
        command.add_argument("--overwrite", action="store_true", help="replace an earlier result in DIR")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    command = options.pop("command")
    try:
        if command == "inspect":
            print(dlr.inspect(**options))
            return 0
        results = _demo(**options) if command == "demo" else [_run(command, **options)]
    except InputError as error:
        print(printable(f"dlreg: {error}"), file=sys.stderr)
        return _BAD_INPUT
    except KeyboardInterrupt:
        return _INTERRUPTED
    return _FAILED if any(result.verdict == "failed" for result in results) else 0


def _run(kind: str, out: Path | None, overwrite: bool, dicom: bool = True, **options: Any) -> Any:
    from .results.folder import check_folder

    if out:
        check_folder(out.expanduser(), overwrite)
    result = getattr(dlr, f"register_{kind}")(progress=_report, **options)
    record = result.record()
    print(f"Verdict: {result.verdict} ({result.seconds['registration']:.1f} s on the {record['device']})")
    lines = _breath_lines(result) if kind == "4dct" else _pair_lines(result)
    for line in filter(None, [*result.reasons, record["device_note"], *lines]):
        _say(f"  {line}")
    if out:
        for note in result.save(out, overwrite=overwrite, dicom=dicom):
            _say(f"  {note}")
        print(f"Saved in {out}")
    return result


def _report(done: float, text: str) -> None:
    _say(f"{done:6.0%} {text}")


def _say(line: str) -> None:
    print(printable(line), flush=True)


def _pair_lines(pair: "Registration") -> Iterator[str]:
    yield from map(comparison_in_words, pair.comparisons)
    if len(errors_mm := pair.landmark_errors_mm()):
        yield f"Error at {len(errors_mm)} landmarks: {errors_mm.mean():.2f} mm mean, {errors_mm.max():.2f} mm at most."


def _breath_lines(breath: "Breath") -> Iterator[str]:
    marks = {"end-inhale": breath.end_inhale, "end-exhale": breath.end_exhale}
    for phase in breath.phases:
        words = [
            phase.finding.verdict if phase.finding else "reference",
            *(m for m in marks if marks[m] == phase.label),
        ]
        yield f"{phase.label:>10}  lungs {phase.lung_ml:5.0f} ml  {', '.join(words)}"
    yield from (f"Left out: {name} ({why})" for name, why in breath.left_out.items())


def _demo(out: Path | None, model: str | None, **options: Any) -> list["Registration"]:
    from .catalogue import find_model, read_card
    from .phantoms import chest_pair, head_pair

    model_kind = read_card(find_model(model)).kind if model else None
    results = []
    for name, kind, make in (("head", "rigid", head_pair), ("chest", "deformable", chest_pair)):
        print(f"The {name} phantom, {kind}", flush=True)
        pair = make()
        chosen = model if kind == model_kind else None
        results.append(_run(kind, out and out / name, fixed=pair.fixed, moving=pair.moving, model=chosen, **options))
        before, after = pair.mean_error_mm(lambda points: points), pair.mean_error_mm(results[-1].fixed_to_moving)
        print(f"True error: {before:.2f} mm before, {after:.2f} mm after\n")
    return results
