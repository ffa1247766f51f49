"""Damage files at random and give them to the product: python -m Testing.mutations FOLDER COUNT

Each must be read or get an InputError, within a minute and under a cap of 4 GB. It needs Linux.
"""

import faulthandler
import random
import re
import resource
import shutil
import sys
import traceback
from datetime import datetime
from pathlib import Path

import numpy as np
import pydicom
from pydicom import uid

import DLRegistrationLib as dlr
from DLRegistrationLib.api.stored import read_start
from DLRegistrationLib.batch.manifest import read_jobs
from DLRegistrationLib.catalogue import find_model
from DLRegistrationLib.geometry import Field, Grid, Volume
from DLRegistrationLib.io.dicom.registrations import write_match
from DLRegistrationLib.io.online import read_online
from DLRegistrationLib.networks.loading import read_network
from Testing import exports
from Testing.io.test_dicom import converted, enhanced_and_packed, jpeg_2000, whole_hu, zipped
from Testing.io.test_landmarks import FORMS

_NUMBERS = b"0", b"-1", b"1e308", b"nan", b"99999999", b"1e-30", b"", b"65535"


def mutated(content, rng):
    changed = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 5])):
        # Headers come first, and matter most.
        at = rng.randrange(max(1, min(len(changed), rng.choice([1200, 6000, len(changed)]))))
        numbers = list(re.finditer(rb"-?\d+\.?\d*", changed[at : at + 200]))
        match rng.randrange(6):
            case 0:
                del changed[at:]
            case 1:
                changed[at : at + 1] = rng.randbytes(1)
            case 2:
                changed[at : at + 4] = rng.choice([b"\xff\xff\xff\x7f", b"\xff\xff\xff\xff", bytes(4)])
            case 3:
                changed[at:at] = changed[at : at + rng.randrange(40)]
            case _ if numbers:
                start, stop = (at + n for n in numbers[0].span())
                value = rng.choice(_NUMBERS)
                changed[start:stop] = value.ljust(stop - start)[: stop - start] if b"DICM" in content[:132] else value
    return bytes(changed)


def _read_export(folder):
    dlr.inspect(folder)
    scan = dlr.read_volume(folder, series="scan1")
    return scan.records, scan.find_matches()


def targets(folder):
    """Each file to damage, with what reads it."""
    volume, grid = whole_hu(0, (40, 33, 7)), Grid.centred((20, 20, 6), 3, (0, 0, 0))
    ct, cbct = (exports.images_of_volume(Volume(np.zeros(grid.shape), grid), SeriesNumber=n) for n in (1, 2))
    drawn = exports.structure_set(ct, {"A": exports.ball((0, 0, 0), 6, exports.heights_of(ct))})
    plan = exports.plan(drawn, (0, 0, 0))
    export = folder / "export"
    files = exports.write_images(ct, export / "ct")[::3]
    exports.write_images(cbct, export / "cbct")
    objects = drawn, plan, exports.dose(plan, grid, exports.sloping_gray), exports.rigid_reg(ct, cbct, [np.eye(4)])
    files += [exports.save(one, export / one.Modality) for one in objects]
    scans = [dlr.read_volume(export, series=n) for n in (1, 2)]
    write_match(
        Field(np.ones((*grid.shape, 3), np.float32), grid), *(s.identity for s in scans), field := folder / "field"
    )
    found = [(path, lambda: _read_export(export)) for path in files] + [(field, lambda: read_start(field, *scans))]

    def in_place(write):
        (own := folder / write.__name__).mkdir()
        source = Path(write(volume, own))
        return source if source.is_file() else min(source.iterdir()), lambda: _read_export(source)

    def rle(volume, own):
        for path in exports.write_series(volume, own):
            (image := pydicom.dcmread(path)).compress(uid.RLELossless)
            image.save_as(path)
        return own

    found += map(
        in_place,
        (zipped, enhanced_and_packed, jpeg_2000, rle, *[converted("dcmcjpeg")] * bool(shutil.which("dcmcjpeg"))),
    )
    texts = {name: (text, lambda path: dlr.read_landmarks(path, volume)) for name, text in FORMS.items()}
    texts["manifest"] = (
        "name,kind,fixed,moving\na,rigid,b,c\nd,deformable,e,f\n",
        lambda path: read_jobs(path, None, {}),
    )
    scanned = [(datetime(2026, 2, 3, 9), 1)]
    texts["online"] = (
        "date,time,lat mm,long mm,vert mm\n2026-02-03,9:00,1,2,3\n",
        lambda path: read_online(path, scanned),
    )
    for name, (text, read) in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
        found.append((folder / name, lambda read=read, name=name: read(folder / name)))
    for name in ("lung", "head-neck"):
        (folder / name).write_bytes(find_model(name).read_bytes())
        found.append((folder / name, lambda name=name: read_network(find_model(folder / name))))
    return found


def main():
    folder, count, faults = Path(sys.argv[1]), int(sys.argv[2]), 0
    resource.setrlimit(resource.RLIMIT_DATA, (4 * 10**9, 4 * 10**9))
    faulthandler.enable(report := open(sys.stdout.fileno(), "w", 1, closefd=False))  # noqa: SIM115
    for path, read in targets(folder):
        content = path.read_bytes()
        read()
        for seed in range(count):
            path.write_bytes(mutated(content, random.Random(seed)))
            faulthandler.dump_traceback_later(60, exit=True, file=report)
            try:
                read()
            except dlr.InputError as error:
                if isinstance(error.__cause__, MemoryError):
                    faults += 1
                    print(path.relative_to(folder), seed, "asked for over 4 GB", file=report)
            except Exception:
                faults += 1
                print(path.relative_to(folder), seed, traceback.format_exc(-2), file=report)
        path.write_bytes(content)
    print(f"{faults} faults; at most {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB", file=report)
    sys.exit(faults > 0)


if __name__ == "__main__":
    main()
