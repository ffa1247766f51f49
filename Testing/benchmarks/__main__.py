"""Run the product and its peers on a folder of cases, one at a time, each in a process of its own."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path
from statistics import mean

from .processes import ROOT, run
from .product import VARIANTS, kind_of
from .upper_half import upper_half_of

PEERS = {
    "rigid": ("elastix_rigid", "elastix_head", "greedy_rigid", "ants_rigid", "ants_local"),
    "lung": ("elastix_lung", "greedy_lung", "elastix_default", "ants_syn"),
}
MORE_PEERS = {
    "rigid": ("niftyreg_rigid", "plastimatch_rigid", "fireants_rigid"),
    "lung": ("niftyreg_lung", "plastimatch_lung", "convexadam_lung", "fireants_lung"),
}
ALL_PEERS = [name for names in (*PEERS.values(), *MORE_PEERS.values()) for name in names]
USUAL_PEERS = "elastix_rigid,elastix_head,greedy_rigid,elastix_lung"
PEER_PACKAGES = ["scipy", "SimpleITK", "itk-elastix", "antspyx", "picsl-greedy"]
_WORST = {"folded_percent": "Folded %", "there_and_back_mm": "There and back, mm"}
TORCH_PEER_PACKAGES = ["scipy", "SimpleITK", "convexAdam", "fireants"]


def environment(name, packages):
    """A Python in build/`name`. The peers need their own, because antspyx pins old packages."""
    folder = ROOT / "build" / name
    python = folder / "bin" / "python"
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        (folder / "ready").touch()
    return python


def peer_command(name, case, yardstick, scratch):
    if name in MORE_PEERS[kind_of(case)]:
        python = environment("torch-peers", [f"torch=={version('torch').split('+')[0]}", *TORCH_PEER_PACKAGES])
        return [python, Path(__file__).with_name("more_peers.py"), name, case, yardstick]
    if name == "ants_local":
        name, case = "ants_rigid", upper_half_of(case, scratch)
    return [environment("peers", PEER_PACKAGES), yardstick / "peers.py", name, case]


def figures_of(command):
    """Those on a command's last line, and the peak memory of its whole process."""
    ended = run(*command)
    return ({"failed": "crashed"} if ended.status else json.loads(ended.lines[-1])) | {"peak_gb": ended.peak_gb}


def summary(results):
    """A Markdown table from {tool: {case: figures}}. A ratio is the peer's time over the tool's, on the same cases."""
    done = {tool: {c: f for c, f in cases.items() if "failed" not in f} for tool, cases in results.items()}
    keys = list(dict.fromkeys(key for cases in done.values() for figures in cases.values() for key in figures))
    errors = [key for key in keys if key.endswith("_mean")]
    folds = [key for key in keys if key in _WORST]
    peers = [tool for tool in done if not tool.startswith("dlreg")]
    header = ["Tool", "Cases", *(f"{key.removesuffix('_mean')} mm (worst)" for key in errors)]
    header += [_WORST[key] for key in folds] + ["Seconds", "Peak GB", *(f"Speed vs {peer}" for peer in peers)]
    rows = [header, ["---"] * len(header)]
    for tool, cases in done.items():
        row = [tool, f"{len(cases)} of {len(results[tool])}"]
        if cases:
            column = {key: [figures[key] for figures in cases.values() if key in figures] for key in keys}
            row += [f"{mean(column[key]):.2f} ({max(column[key]):.2f})" for key in errors]
            row += [f"{max(column[key]):.3f}" if column[key] else "" for key in folds]
            row += [f"{mean(column['seconds']):.2f}", f"{max(column['peak_gb']):.2f}"]
            row += [speed_ratio(cases, done[peer]) for peer in peers]
        rows.append(row)
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def speed_ratio(ours, theirs):
    both = ours.keys() & theirs.keys()
    if not both:
        return ""
    return f"{sum(theirs[case]['seconds'] for case in both) / sum(ours[case]['seconds'] for case in both):.1f}x"


def main():
    parser = argparse.ArgumentParser(prog="python -m Testing.benchmarks", description=__doc__)
    parser.add_argument(
        "cases", type=Path, help="holds rigid-* and lung-* folders of fixed.nii, moving.nii, points.csv"
    )
    parser.add_argument("--peers", default=USUAL_PEERS, help=f"any of {', '.join(ALL_PEERS)}; or ''")
    parser.add_argument("--only", default="*", help="a pattern for the cases' names")
    parser.add_argument("--yardstick", type=Path, default=ROOT.parent / "shared" / "yardstick")
    options = parser.parse_args()
    peers, yardstick = [name for name in options.peers.split(",") if name], options.yardstick.resolve()
    found = sorted(options.cases.resolve().glob(f"{options.only}/points.csv"))
    cases = [path.parent for path in found if kind_of(path.parent) in PEERS]
    if unknown := set(peers).difference(ALL_PEERS):
        parser.error(f"unknown peers: {', '.join(sorted(unknown))}")
    if not cases or not (yardstick / "score.py").exists():
        parser.error(f"needs cases in {options.cases} and the yardstick's scripts in {yardstick}")

    groups, scratch = defaultdict(lambda: defaultdict(dict)), tempfile.TemporaryDirectory()
    for case in cases:
        kind = kind_of(case)
        commands = {
            name: [sys.executable, "-m", "Testing.benchmarks.product", name, case, yardstick] for name in VARIANTS[kind]
        }
        for name in (name for name in peers if name in PEERS[kind] + MORE_PEERS[kind]):
            commands[name] = peer_command(name, case, yardstick, Path(scratch.name))
        for tool, command in commands.items():
            # Errors on real pairs are several times those on simulated ones, so the two are never averaged.
            figures = groups[f"{kind}, real" if "-real" in case.name else kind][tool][case.name] = figures_of(command)
            shown = {
                k: round(v, 3) if isinstance(v, float) else v for k, v in figures.items() if k not in ("peer", "case")
            }
            print(case.name, tool, *(f"{key}={value}" for key, value in shown.items()), flush=True)
    for group, results in groups.items():
        print(f"\n{group}\n\n{summary(results)}")


if __name__ == "__main__":
    main()
