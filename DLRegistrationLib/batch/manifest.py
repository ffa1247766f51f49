"""A manifest's rows as jobs. A bad row is a job with a problem, and does not stop the others."""

import hashlib
import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import __version__
from ..catalogue import DEFAULT_MODELS, find_model, read_card
from ..errors import InputError
from ..io.tables import Row, read_table

SUMMARY = "summary.csv"
_MOST_ROWS = 100_000
_WORDS = "focus", "position", "fixed_series", "moving_series"
_BAD_NAME = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.|[. ]$|^(con|nul|aux|prn|com\d|lpt\d)(\.|$)', re.IGNORECASE)


@dataclass(frozen=True)
class Job:
    name: str
    kind: str
    problem: str = ""
    scans: tuple[str, ...] = ()  # fixed and moving
    options: dict[str, Any] = field(default_factory=dict)

    def key(self, saving: dict[str, Any]) -> str:
        """Changes with the inputs' files, the options, the model and our version."""
        options = self.options | {"model": hashlib.sha256(Path(self.options["model"]).read_bytes()).hexdigest()}
        files = [_state(Path(path)) for path in self.scans]
        return hashlib.sha256(
            json.dumps([__version__, self.kind, options, saving, files], sort_keys=True).encode()
        ).hexdigest()


def _state(path: Path) -> list[tuple[str, int, int]]:
    # A detached header's voxels lie beside it, under its own name.
    beside = (
        [one for one in path.parent.iterdir() if one.name.startswith(f"{path.stem}.")]
        if path.suffix.lower() in (".mhd", ".nhdr")
        else [path]
    )
    files = (
        [Path(folder, name) for folder, _, names in os.walk(path, followlinks=True) for name in names]
        if path.is_dir()
        else beside
    )
    return sorted(
        (os.path.relpath(file, path.parent), file.stat().st_size, file.stat().st_mtime_ns)
        for file in files
        if file.exists()
    )


def read_jobs(
    manifest: Path, model: str | os.PathLike[str] | None, options: dict[str, Any], quick: bool = False
) -> list[Job]:
    """`model` serves the rows of its own kind, and `quick` the deformable ones."""
    models = {kind: find_model(name) for kind, name in DEFAULT_MODELS.items()}
    if model is not None:
        models[read_card(find_model(model)).kind] = find_model(model).resolve()
    rows, jobs, taken = read_table(manifest, ["name", "kind", "fixed", "moving"], lenient=True)[1], [], {SUMMARY}
    if len(rows) > _MOST_ROWS:
        raise InputError(f"{manifest} has {len(rows):,} rows; the limit is {_MOST_ROWS:,}.")
    for row in rows:
        name, kind = row["name"], row["kind"].casefold()
        problem = row.problem or _problem(row, taken)
        taken.add(name.casefold())
        if problem:
            jobs.append(Job(name, kind, problem))
            continue
        paths = (
            manifest.absolute().parent / os.path.expanduser(row[role].replace("\\", "/"))
            for role in ("fixed", "moving")
        )
        own: dict[str, Any] = {
            word: row[word].casefold() if word == "focus" else row[word] for word in _WORDS if row[word]
        }
        own |= {"quick": True} if quick and kind == "deformable" else {}
        jobs.append(Job(name, kind, "", tuple(map(str, paths)), options | own | {"model": str(models[kind])}))
    return jobs


def _problem(row: Row, taken: set[str]) -> str:
    name, kind = row["name"], row["kind"].casefold()
    if empty := [column for column in ("name", "kind", "fixed", "moving") if not row[column]]:
        return f"{row.where} has no {' and no '.join(empty)}."
    if _BAD_NAME.search(name) or len(name.encode()) > 200:
        return f"{row.where}: the name must be that of a plain folder, within the output folder."
    if name.casefold() in taken:
        return f"{row.where}: the name '{name}' is already taken."
    if kind not in DEFAULT_MODELS:
        return f"{row.where}: the kind must be rigid or deformable, not '{row['kind']}'."
    if kind != "rigid" and (row["focus"] or row["position"]):
        return f"{row.where}: only a rigid row has a focus or a position."
    return f"{row.where} has a path with a null character." * ("\0" in row["fixed"] + row["moving"])
