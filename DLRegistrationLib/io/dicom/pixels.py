"""From a slice's bytes to HU."""

import itertools
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom import FileMetaDataset, uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels import pixel_array
from scipy import ndimage

from ...anatomy.tissue import AIR_HU
from ...errors import InputError
from ..quiet import quiet_itk
from .files import parsing, read_whole
from .slices import Slice
from .writing import item

_PLAIN = {uid.ImplicitVRLittleEndian: 8, uid.ExplicitVRLittleEndian: 12}  # and the bytes before the first pixel
_PIXEL_MODULE = "Rows", "Columns", "SamplesPerPixel", "BitsAllocated", "BitsStored", "HighBit", "PixelRepresentation"
_DECODABLE = {
    *uid.JPEGLSTransferSyntaxes,
    *(uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit),
    *(uid.JPEG2000, uid.JPEG2000Lossless, uid.RLELossless),
}
_TISSUE_HU = -900, 3000


def read_hu(slices: Sequence[Slice]) -> np.ndarray:
    """[k, j, i], as int16 where that holds every value."""
    is_whole = all(one.slope == 1 and one.intercept.is_integer() for one in slices)
    voxels = np.empty((len(slices), *slices[0].size[::-1]), np.int16 if is_whole else np.float32)
    places = {one: k for k, one in enumerate(slices)}
    for one, stored in _stored(sorted(slices, key=lambda one: (str(one.place), one.frame))):
        with parsing(one.place):
            padding = _padding(one, stored)
            if padding is not None:
                stored = np.where(padding, stored.min(where=~padding, initial=stored.max()), stored)
            if (
                is_whole
                and not -(2**15) <= int(stored.min()) + one.intercept <= int(stored.max()) + one.intercept < 2**15
            ):
                voxels, is_whole = voxels.astype(np.float32), False
            plane = voxels[places[one]]
            if is_whole:
                np.add(stored, np.int32(one.intercept), out=plane, casting="unsafe")
            else:
                plane[:] = stored * one.slope + one.intercept
            if padding is not None:
                plane[padding] = AIR_HU
    return voxels


def _padding(one: Slice, stored: np.ndarray) -> np.ndarray | None:
    values = [one.header.get(keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    if not isinstance(values[0], int):
        return None
    # Some writers give it the other signedness.
    limits = np.array([value for value in values if isinstance(value, int)]).astype(stored.dtype)
    padding = (stored >= limits.min()) & (stored <= limits.max())
    low_hu, high_hu = np.sort(limits[[0, -1]] * one.slope + one.intercept)
    if high_hu > _TISSUE_HU[0] and low_hu < _TISSUE_HU[1]:  # tissue has that value too
        labels = ndimage.label(padding)[0]
        padding &= np.isin(labels, np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]]))
    return padding


def _stored(slices: list[Slice]) -> Iterator[tuple[Slice, np.ndarray]]:
    packed: list[tuple[Slice, bytes]] = []
    for place, group in itertools.groupby(slices, lambda one: one.place):
        frames = list(group)
        header = frames[0].header
        with parsing(place):
            syntax = header.file_meta.TransferSyntaxUID
            if syntax in _PLAIN and header.BitsAllocated == 16:
                found = _plain(frames, _PLAIN[syntax])
            elif syntax in uid.UncompressedTransferSyntaxes:
                whole = read_whole(place, header)
                found = [(one, pixel_array(whole, index=max(one.frame - 1, 0))) for one in frames]
            elif syntax in _DECODABLE:
                count = int(header.get("NumberOfFrames") or 1)
                parts = list(generate_frames(read_whole(place, header).PixelData, number_of_frames=count))
                packed += [(one, parts[max(one.frame - 1, 0)]) for one in frames]
                found = []
            else:
                raise InputError(f"{place} is stored as {syntax.name}, for which there is no decoder. Export it plain.")
        yield from found
    if packed:
        yield from _unpacked(packed)


def _plain(frames: list[Slice], lead: int) -> list[tuple[Slice, np.ndarray]]:
    """Straight from the file: pydicom would parse the header again."""
    header, (columns, rows), found = frames[0].header, frames[0].size, []
    dtype, spare_bits = "<i2" if header.PixelRepresentation else "<u2", 16 - header.BitsStored
    with frames[0].place.open() as file:
        file.seek(frames[0].pixels_at)
        element = file.read(lead)
        size = 2 * rows * columns
        if element[:4] != b"\xe0\x7f\x10\x00" or int.from_bytes(element[-4:], "little") // size != int(
            header.get("NumberOfFrames") or 1
        ):
            raise ValueError("the pixels do not fit the header")
        for one in frames:
            file.seek(one.pixels_at + lead + max(one.frame - 1, 0) * size)
            stored = np.frombuffer(file.read(size), dtype).reshape(rows, columns)
            found.append((one, stored << spare_bits >> spare_bits if spare_bits else stored))
    return found


def _unpacked(packed: list[tuple[Slice, bytes]]) -> list[tuple[Slice, np.ndarray]]:
    """By SimpleITK's GDCM, which has every codec but reads only files. Those files hold nothing but the pixels."""
    with tempfile.TemporaryDirectory() as folder, quiet_itk(), ThreadPoolExecutor(4) as pool:
        decoding = []
        for number, (one, content) in enumerate(packed):
            with parsing(one.place):
                bare = item(**{keyword: one.header[keyword].value for keyword in _PIXEL_MODULE})
                bare.SOPClassUID, bare.SOPInstanceUID = uid.SecondaryCaptureImageStorage, "1.2"
                bare.PhotometricInterpretation, bare.PixelData = "MONOCHROME2", encapsulate([content])
                bare.file_meta = FileMetaDataset()
                bare.file_meta.TransferSyntaxUID = one.header.file_meta.TransferSyntaxUID
                bare.save_as(path := Path(folder, str(number)), enforce_file_format=True)
            decoding.append(pool.submit(sitk.ReadImage, path, imageIO="GDCMImageIO"))
        found = []
        for (one, _), image in zip(packed, decoding, strict=True):
            with parsing(one.place):
                found.append((one, sitk.GetArrayFromImage(image.result()).reshape(one.size[::-1])))
        return found
