"""The command line, dlreg. It imports nothing heavy until its arguments are known to be good."""

import atexit
import gc
import io
import os
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import DLRegistrationLib as dlr

from ..errors import InputError
from ..words import printable
from .arguments import BAD_INPUT, new_parser

if TYPE_CHECKING:
    from ..results.registration import Registration

_FAILED, _INTERRUPTED = 3, 130


def run() -> None:
    """As a program. Torch's import makes so many objects that collecting among them costs half a second in all."""
    gc.set_threshold(50_000)
    statuses: list[int] = []
    atexit.register(_leave_at_once, statuses)  # the first to be registered runs last
    statuses.append(main())
    sys.exit(statuses[0])


def _leave_at_once(statuses: list[int]) -> None:
    """All is written and closed by now, and unloading torch would take a fifth of a second."""
    if statuses:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(statuses[0])


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(new_parser().parse_args(arguments))
    command = options.pop("command")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a console may lack a name's letters
    try:
        if command == "inspect":
            print(dlr.inspect(**options))
            return 0
        if command == "batch":
            return _batch(**options)
        results = _demo(**options) if command == "demo" else [_run(command, **options)]
    except InputError as error:
        print(printable(f"dlreg: {error}"), file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return _INTERRUPTED
    return _FAILED if any(result.verdict == "failed" for result in results) else 0


def _run(
    kind: str, out: Path | None, overwrite: bool, dicom: bool = True, anonymous: bool = False, **options: Any
) -> Any:
    from ..results.folder import check_folder
    from .summaries import summary

    if out:
        check_folder(out.expanduser(), overwrite)
    result = getattr(dlr, f"register_{kind}")(progress=_report, **options)
    notes = result.save(out, overwrite=overwrite, dicom=dicom, anonymous=anonymous, progress=_report) if out else []
    print(f"Verdict: {result.verdict} ({result.seconds['registration']:.1f} s on the {result.record()['device']})")
    for line in filter(None, [*summary(result), *notes]):
        _say(f"  {line}")
    if out:
        print(f"Saved in {out}")
    return result


def _batch(**options: Any) -> int:
    lines = dlr.run_batch(progress=_report, **options)
    for line in (line for line in lines if line["verdict"] == "error"):
        print(printable(f"dlreg: {line['name']}: {line['reasons']}"), file=sys.stderr)
    counts = Counter(line["verdict"] for line in lines)
    print(
        f"{', '.join(f'{count} {verdict}' for verdict, count in counts.items())}. See {options['out'] / 'summary.csv'}"
    )
    return BAD_INPUT if counts["error"] else _FAILED if counts["failed"] else 0


def _report(done: float, text: str) -> None:
    _say(f"{done:6.0%} {text}")


def _say(line: str) -> None:
    print(printable(line), flush=True)


def _demo(out: Path | None, model: str | None, **options: Any) -> list["Registration"]:
    from ..catalogue import find_model, read_card
    from ..phantoms import chest_pair, head_pair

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
