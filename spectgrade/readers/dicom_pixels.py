"""From a DICOM image's bytes to its values: decompression, padding and scaling."""

import pickle
import re
import subprocess
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from spectgrade.flags import Code, Flag, ScanError
from spectgrade.readers import dicom_decoder
from spectgrade.readers.dicom_header import read_number

if TYPE_CHECKING:
    from pydicom import Dataset
    from pydicom.uid import UID

_DECODING_SECONDS = 120
_CORRUPTION = re.compile(rb"Corrupt JPEG data: (?!\d+ extraneous)|Premature end of JPEG")


def stored_frames(parts: Sequence["Dataset"]) -> list[np.ndarray]:
    """Decode every frame of every part. The caller's data sets are left as they are."""
    from pydicom.pixels import as_pixel_options, get_decoder

    if any(_transfer_syntax(part).is_encapsulated for part in parts):
        images = _decompressed(parts)
    else:
        images = [
            get_decoder(_transfer_syntax(part)).as_array(part, **as_pixel_options(part))[0]
            for part in parts
        ]
    return [frame for image in images for frame in image.reshape(-1, *image.shape[-2:])]


def real_values(stored: np.ndarray, header: "Dataset") -> np.ndarray:
    """Rescale the stored values. Padding, which marks what lies outside the image, becomes 0."""
    slope, intercept = read_number(header, "RescaleSlope"), read_number(header, "RescaleIntercept")
    # A mapping applies to the stored values, so it replaces the rescaling, never follows it.
    for mapping in (header.get("RealWorldValueMappingSequence") or ())[:1]:
        if mapping.get("RealWorldValueSlope"):
            slope = read_number(mapping, "RealWorldValueSlope")
            intercept = read_number(mapping, "RealWorldValueIntercept")
    values = stored.astype(np.float32) * (slope or 1) + intercept
    if limits := _padding_limits(header):
        values[(min(limits) <= stored) & (stored <= max(limits))] = 0
    return values


def compression_flags(dataset: "Dataset") -> tuple[Flag, ...]:
    from pydicom import uid

    syntax, stated = _transfer_syntax(dataset), dataset.get("LossyImageCompression")
    always_lossy = syntax in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
    usually_lossy = syntax in (uid.JPEGLSNearLossless, uid.JPEG2000, uid.HTJ2K)
    if stated == "01" or always_lossy or (usually_lossy and stated != "00"):
        return (Code.LOSSY_COMPRESSION(),)
    return ()


def _transfer_syntax(dataset: "Dataset") -> "UID":
    from pydicom import uid

    if stated := getattr(dataset, "file_meta", {}).get("TransferSyntaxUID"):
        if stated not in uid.AllTransferSyntaxes:
            raise ScanError(Code.PRIVATE_SYNTAX(uid=str(stated)))
        return stated
    if dataset["PixelData"].is_undefined_length:
        raise ScanError(Code.UNDECODABLE(compression="a form that the header does not name"))
    # Without file meta, the pixels have the byte order in which pydicom found the header.
    _, little_endian = dataset.original_encoding
    return uid.ExplicitVRBigEndian if little_endian is False else uid.ExplicitVRLittleEndian


def _decompressed(parts: Sequence["Dataset"]) -> list[np.ndarray]:
    from pydicom.pixels import as_pixel_options

    jobs = [
        (_transfer_syntax(part), part.PixelData, as_pixel_options(part, pixel_keyword="PixelData"))
        for part in parts
    ]
    compression = next(syntax.name for syntax, _, _ in jobs if syntax.is_encapsulated)
    try:
        decoder = subprocess.run(
            [sys.executable, "-P", dicom_decoder.__file__],
            input=pickle.dumps(jobs),
            capture_output=True,
            timeout=_DECODING_SECONDS,
            start_new_session=True,  # Or Ctrl-C would pass for a scan that cannot be decoded.
        )
    except subprocess.TimeoutExpired as error:
        raise ScanError(Code.UNDECODABLE(compression=compression)) from error
    if decoder.returncode == dicom_decoder.OUT_OF_MEMORY:
        raise MemoryError
    if _CORRUPTION.search(decoder.stderr):  # libjpeg only warns, and makes up the rest of a frame.
        raise ScanError(Code.CORRUPT_FRAME())
    if decoder.returncode:
        complaint = RuntimeError(decoder.stderr.decode(errors="replace"))
        raise ScanError(Code.UNDECODABLE(compression=compression)) from complaint
    return pickle.loads(decoder.stdout)


def _padding_limits(header: "Dataset") -> list[int]:
    stated = (header.get("PixelPaddingValue"), header.get("PixelPaddingRangeLimit"))
    words = [
        value if isinstance(value, bytes) else (value % 2**16).to_bytes(2, "little")
        for value in stated
        if value is not None
    ]
    # Writers confuse signed and unsigned here, so the bits are read as the pixels' are.
    signed = header.get("PixelRepresentation") == 1
    return [int.from_bytes(word, "little", signed=signed) for word in words]
