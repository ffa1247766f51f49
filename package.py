"""Build the archives for "Install from file" in Slicer's Extensions Manager. Needs only Python."""

import argparse
import json
import re
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent
NAME = "DLRegistration"


def description() -> str:
    """The .s4ext file, from what the catalogue's own build reads."""
    cmake = dict(re.findall(r'set\(EXTENSION_(\w+) "(.*)"\)', (ROOT / "CMakeLists.txt").read_text(encoding="utf-8")))
    entry = json.loads((ROOT / "Resources" / f"{NAME}.json").read_text(encoding="utf-8"))
    lines = {
        "scm": "git",
        "scmurl": entry["scm_url"],
        "scmrevision": entry["scm_revision"],
        "category": entry["category"],
    }
    return "".join(f"{key.lower()} {value}\n" for key, value in (lines | cmake | {"enabled": "1"}).items())


def write_archive(path: Path, within: str, slicer: str) -> None:
    """Slicer takes the top folder from the first entry, so nothing may lie outside it."""
    top = f"{path.stem}/{within}"
    modules, share = f"{top}lib/Slicer-{slicer}/qt-scripted-modules", f"{top}share/Slicer-{slicer}"
    patterns = f"{NAME}Lib/**/*.py", f"{NAME}Lib/**/*.safetensors", f"{NAME}Lib/**/*.html", "Resources/**/*.png"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.writestr(f"{share}/{NAME}.s4ext", description())
        archive.write(ROOT / NAME / f"{NAME}.py", f"{modules}/{NAME}.py")
        for name in ("LICENSE", "NOTICE"):
            archive.write(ROOT / name, f"{share}/{name}")
        for file in sorted(file for pattern in patterns for file in ROOT.glob(pattern)):
            archive.write(file, f"{modules}/{file.relative_to(ROOT).as_posix()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "dist")
    parser.add_argument("--slicer", default="5.12", help="Slicer's major and minor version (default: %(default)s)")
    parser.add_argument(
        "--revision", type=int, default=34627, help="for macOS: slicer.app.revision (default: %(default)s, of 5.12.3)"
    )
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    bundle = f"Slicer.app/Contents/Extensions-{options.revision}/{NAME}/"
    for system, within in {"windows-linux": "", f"macos-r{options.revision}": bundle}.items():
        path = options.out / f"{NAME}-Slicer-{options.slicer}-{system}.zip"
        write_archive(path, within, options.slicer)
        print(path)


if __name__ == "__main__":
    main()
