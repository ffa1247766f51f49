"""A report as one HTML file that needs nothing else."""

import base64
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import jinja2
from PIL import Image

from .. import __version__
from ..io.records import Identity
from ..words import Table, as_text


@dataclass(frozen=True)
class Section:
    title: str
    lines: Sequence[str] = ()
    tables: Sequence[Table] = ()
    pictures: Sequence[tuple[str, Image.Image]] = ()  # each with its description


def scans_section(scans: dict[str, Identity | None], anonymous: bool) -> Section:
    if anonymous:
        return Section("Scans", ["The patient and the scans are not named, on request."])
    fields = {
        "Patient": lambda scan: f"{scan['PatientName'].replace('^', ' ').strip()} ({scan['PatientID']})",
        "Born": lambda scan: _date(scan["PatientBirthDate"]),
        "Series": lambda scan: f"{scan['SeriesNumber']}: {scan['SeriesDescription']}",
        "Scanned": lambda scan: _date(scan["AcquisitionDate"] or scan["SeriesDate"] or scan["StudyDate"]),
        "Position": lambda scan: scan["PatientPosition"],
        "Series UID": lambda scan: scan["SeriesInstanceUID"],
    }
    table: Table = {"": list(fields)}
    for role, scan in scans.items():
        table[role] = [read(scan) if scan else "" if n else "Not from DICOM" for n, read in enumerate(fields.values())]
    return Section("Scans", tables=[table])


def _date(digits: str) -> str:
    return re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", digits)


def write_report(path: Path, title: str, verdict: str, reasons: Sequence[str], sections: Sequence[Section]) -> None:
    templates = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    templates.filters |= {
        "embedded": _embedded,
        "cell": as_text,
        "rows": lambda table: zip(*table.values(), strict=True),
    }
    template = templates.from_string(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
    made = {"version": __version__, "when": f"{datetime.now():%Y-%m-%d %H:%M}"}
    path.write_text(template.render(title=title, verdict=verdict, reasons=reasons, sections=sections, **made), "utf-8")


def _embedded(picture: Image.Image) -> str:
    picture.save(stream := io.BytesIO(), "PNG", compress_level=1)
    return f"data:image/png;base64,{base64.b64encode(stream.getvalue()).decode()}"
