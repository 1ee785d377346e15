"""Ordinal grading of dopamine-transporter SPECT scans. Research software, not a medical device.

The public API is listed in __init__.pyi. Every submodule is private.
"""

import lazy_loader

# Each name is imported on first use, since torch and MONAI take seconds.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
