"""Set up .venv beside this file, then run something in it. Needs only Python 3.11 or newer.

python run.py demo      the demo; any other dlreg command line works too
python run.py test      the tests; further arguments go to pytest
python run.py lint      ruff, mypy and the import layers
"""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
SCRIPTS = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")
TORCH = "torch==2.13.0"
TORCH_BUILDS = "https://download.pytorch.org/whl"
PIP_INSTALL = [str(SCRIPTS / "python"), "-m", "pip", "install", "--quiet"]


def has_nvidia_gpu() -> bool:
    tool = shutil.which("nvidia-smi")
    return tool is not None and subprocess.run([tool, "-L"], capture_output=True).stdout.startswith(b"GPU")


def install_torch() -> None:
    """PyPI's torch brings gigabytes of CUDA on Linux, and none on Windows, whatever the machine has."""
    if sys.platform == "linux" and not has_nvidia_gpu():
        # A site's own package mirror may have the build where PyTorch's index is out of reach.
        if subprocess.run([*PIP_INSTALL, f"{TORCH}+cpu"], capture_output=True).returncode:
            subprocess.run([*PIP_INSTALL, f"{TORCH}+cpu", "--index-url", f"{TORCH_BUILDS}/cpu"], check=True)
    elif sys.platform == "win32" and has_nvidia_gpu():
        subprocess.run([*PIP_INSTALL, TORCH, "--index-url", f"{TORCH_BUILDS}/cu130"], check=True)
    else:
        subprocess.run([*PIP_INSTALL, TORCH], check=True)


def set_up(extras: str) -> None:
    """Install once, and again when pyproject.toml changes."""
    stamp, wanted = SCRIPTS.parent / f"installed{extras}.toml", (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print(f"Setting up {SCRIPTS.parent}; this takes a few minutes, once.", flush=True)
    venv.create(SCRIPTS.parent, with_pip=True, symlinks=os.name != "nt")
    install_torch()
    subprocess.run([*PIP_INSTALL, "--editable", f".{extras}"], cwd=ROOT, check=True)
    stamp.write_bytes(wanted)


def main(arguments: list[str]) -> int:
    if not arguments or sys.version_info < (3, 11):
        print(__doc__)
        return 2
    checks = {
        "test": [["pytest", *arguments[1:]]],
        "lint": [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]],
    }.get(arguments[0])
    try:
        set_up("[dev]" if checks else "")
    except subprocess.CalledProcessError:
        print("Set-up failed; the messages above say why.", file=sys.stderr)
        return 1
    if checks:
        return int(any([subprocess.call([SCRIPTS / tool, *rest], cwd=ROOT) for tool, *rest in checks]))  # noqa: C419
    return subprocess.call([SCRIPTS / "dlreg", *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
