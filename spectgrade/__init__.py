"""Ordinal grading of dopamine-transporter SPECT scans. Research software, not a medical device.

The public API is listed in __init__.pyi. Every submodule is private.
"""

from importlib.util import find_spec as _find_spec

import lazy_loader

# Each name is imported on first use, since torch and MONAI take seconds.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

if _find_spec("dl"):  # Such as a folder of that name in the working directory.
    from spectgrade.readers import gdcm_import as _gdcm_import  # noqa: F401
