"""Interfile is not read, but shares Analyze's extensions and must not pass for a damaged one."""

import os
from pathlib import Path

INTERFILE_SUFFIXES = ("hdr", "h33", "hv")
INTERFILE = (
    "This is Interfile, which is not read. Export the scan as DICOM, or convert it to NIfTI "
    "(with XMedCon, for example) and check its sides."
)


def is_interfile(path: Path) -> bool:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):  # noqa: PTH113
        return False
    with path.open("rb") as stream:
        start = stream.read(256)
    return b"\0" not in start and (b"INTERFILE" in start.upper() or b":=" in start)
