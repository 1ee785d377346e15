"""Importing pydicom safely.

It imports python-gdcm, which looks for Python 2's module `dl`, and fails on any folder of that name
in the working directory.
"""

import sys

_others = sys.modules.pop("dl", None)
sys.modules["dl"] = None  # type: ignore[assignment]
try:
    from pydicom import dcmread
finally:
    del sys.modules["dl"]
    sys.modules.update({"dl": _others} if _others else {})

__all__ = ["dcmread"]
