"""The command line, dlreg. It imports nothing heavy until its arguments are known to be good."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from . import __version__
from .errors import InputError
from .options import DEVICES, FOCUSES

if TYPE_CHECKING:
    from .results import Registration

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
    parser.add_argument("--version", action="version", version=f"dlreg {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    demo = commands.add_parser("demo", help="register a head and a chest phantom, and print the true error")
    demo.add_argument("--out", type=Path, metavar="DIR", help="write a result folder for each phantom here")
    rigid = commands.add_parser("rigid", help="register a head-neck CBCT to its planning CT")
    deformable = commands.add_parser("deformable", help="register two chest CTs by a displacement field")
    for command, fixed, moving in ((rigid, "planning CT", "CBCT"), (deformable, "reference phase", "other phase")):
        command.add_argument("fixed", metavar="FIXED", help=f"the {fixed}: NIfTI, NRRD, MetaImage or a DICOM folder")
        command.add_argument("moving", metavar="MOVING", help=f"the {moving}")
        command.add_argument("--out", type=Path, metavar="DIR", required=True, help="the result folder")
    rigid.add_argument(
        "--focus",
        choices=FOCUSES,
        default=FOCUSES[0],
        help="the head while heeding the neck (default), the skull alone, or all tissue alike",
    )
    rigid.add_argument("--roi", metavar="MASK", help="match only within this mask of the fixed scan; replaces --focus")
    rigid.add_argument("--bone-only", action="store_true", help="match only at and beside bone")
    for command in (demo, rigid, deformable):
        command.add_argument("--model", metavar="NAME_OR_FILE", help="a shipped model's name, or a model file")
        command.add_argument("--device", choices=DEVICES, default="auto", help="auto (default) uses a GPU if it works")
        command.add_argument("--no-refine", dest="refine", action="store_false", help="stop after the network")
        command.add_argument("--overwrite", action="store_true", help="replace an earlier result in DIR")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    command = options.pop("command")
    try:
        results = _demo(**options) if command == "demo" else [_pair(command, **options)]
    except InputError as error:
        print(f"dlreg: {error}", file=sys.stderr)
        return _BAD_INPUT
    except KeyboardInterrupt:
        return _INTERRUPTED
    return _FAILED if any(result.verdict == "failed" for result in results) else 0


def _pair(kind: str, fixed: Any, moving: Any, out: Path | None, overwrite: bool, **options: Any) -> "Registration":
    from . import api
    from .results.folder import check_folder

    if out:
        check_folder(out, overwrite)
    register = api.register_rigid if kind == "rigid" else api.register_deformable
    result = register(fixed, moving, progress=lambda done, text: print(f"{done:6.0%} {text}", flush=True), **options)
    print(f"Verdict: {result.verdict} ({result.seconds['registration']:.1f} s on the {result.device})")
    for reason in filter(None, [*result.reasons, result.device_note]):
        print(f"  {reason}")
    if out:
        result.save(out, overwrite=overwrite)
        print(f"Saved in {out}")
    return result


def _demo(out: Path | None, model: str | None, **options: Any) -> list["Registration"]:
    from .catalogue import find_model, read_card
    from .phantoms import chest_pair, head_pair

    model_kind = read_card(find_model(model)).kind if model else None
    results = []
    for name, kind, make in (("head", "rigid", head_pair), ("chest", "deformable", chest_pair)):
        print(f"The {name} phantom, {kind}", flush=True)
        pair = make()
        chosen = model if kind == model_kind else None
        results.append(_pair(kind, pair.fixed, pair.moving, out and out / name, model=chosen, **options))
        before, after = pair.mean_error_mm(lambda points: points), pair.mean_error_mm(results[-1].fixed_to_moving)
        print(f"True error: {before:.2f} mm before, {after:.2f} mm after\n")
    return results
