"""Reading one NIfTI, NRRD or MetaImage file."""

import gzip
import math
import shutil
import tempfile
import zlib
from contextlib import ExitStack
from pathlib import Path

import SimpleITK as sitk

from ..errors import InputError
from .limits import VOLUME_READERS, check_voxel_count


def read_file(path: Path) -> sitk.Image:
    kind = next(kind for suffix, kind in VOLUME_READERS.items() if path.name.lower().endswith(suffix))
    with ExitStack() as stack:
        source: str | Path = path
        if path.suffix.lower() == ".gz" and path.with_suffix("").exists():
            # Asked for scan.nii.gz, ITK takes its header but the voxels of a scan.nii beside it.
            source = shutil.copyfile(path, Path(stack.enter_context(tempfile.TemporaryDirectory()), path.name))
        return _read(path, str(source), kind)


def _read(path: Path, source: str, kind: str) -> sitk.Image:
    reader = sitk.ImageFileReader()
    reader.SetImageIO(kind)
    reader.SetFileName(source)
    try:
        reader.ReadImageInformation()
        check_voxel_count(reader.GetSize(), str(path))
        if kind == "NiftiImageIO":
            _check_nifti(path, reader)
        return reader.Execute()
    except (RuntimeError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path} cannot be read: it is damaged, incomplete or not what its name says.") from error


def _check_nifti(path: Path, reader: sitk.ImageFileReader) -> None:
    """Refuse what ITK would read without a word: a guessed orientation, and zeros in place of missing voxels."""
    if reader.GetMetaData("qform_code") == reader.GetMetaData("sform_code") == "0":
        raise InputError(f"{path} does not say which way the patient lies: it has neither a qform nor a sform.")
    voxel_bytes = math.prod(reader.GetSize()) * int(reader.GetMetaData("bitpix")) // 8
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        file.seek(int(float(reader.GetMetaData("vox_offset"))) + voxel_bytes - 1)
        if not file.read(2):
            raise EOFError
