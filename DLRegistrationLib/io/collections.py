"""Every scan in a file or folder, with a name for each."""

from collections.abc import Iterator
from pathlib import Path

from ..anatomy.tissue import AIR_HU
from ..errors import InputError
from ..geometry import Volume
from .dicom import find_series, read_slices
from .limits import VOLUME_READERS
from .quiet import quiet_itk
from .volumes import read_named

_MOST_SCANS = 60


def scans_in(path: Path, only_one: bool = False) -> Iterator[tuple[str, Volume]]:
    """A file's scan; or a folder's volume files, and its DICOM series at any depth."""
    files, stacks = [path], []
    if path.is_dir():
        try:
            files = sorted(
                f for f in path.iterdir() if f.name.lower().endswith(tuple(VOLUME_READERS)) and f.name[0] != "."
            )
            stacks = sorted(find_series(path), key=lambda stack: stack[0].series_number.zfill(12))
        except OSError as error:
            raise InputError(f"{error.filename or path} cannot be read: {error.strerror}.") from error
        count = len(files) + len(stacks)
        if not count:
            raise InputError(f"{path} holds no DICOM CT series and no volume file ({', '.join(VOLUME_READERS)}).")
        if count > (1 if only_one else _MOST_SCANS):
            limit = "Give a file, or a folder with only one." if only_one else f"The limit is {_MOST_SCANS}."
            raise InputError(f"{path} holds {count} scans. {limit}")
    for file in files:
        yield Path(file.name.removesuffix(".gz").removesuffix(".GZ")).stem, read_named(file, "", AIR_HU)
    for stack in stacks:
        first = stack[0]
        with quiet_itk():
            image = read_slices(stack, first.path.parent)
        name = f"{first.series_number}: {first.description or first.path.parent.name}"
        yield name, read_named(image, f"Series {first.series_number}", AIR_HU)
