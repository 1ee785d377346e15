"""The look that all figures share, and saving them."""

import io
from contextlib import AbstractContextManager
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
_COLOURS = ("#0072B2", "#009E73", "#E69F00", "#D55E00", "#CC79A7", "#56B4E9", "#000000")
_MARKERS = "osD^vPX"
_DASHES = ("-", (0, (5, 1.5)), (0, (5, 1.5, 1, 1.5)), (0, (1, 1.2)))

_STYLE: dict[Any, Any] = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.titlesize": 11,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.h_pad": 0.1,
    "figure.constrained_layout.w_pad": 0.1,
    "svg.hashsalt": "spectgrade",
    "text.parse_math": False,  # A $ in a grade's name is not mathematics.
}
_SAVING: dict[str, dict[str, Any]] = {
    "svg": {"metadata": {"Date": None}},
    "pdf": {"metadata": {"CreationDate": None}},
    "png": {"pil_kwargs": {"compress_level": 3}},  # Half the time, for a sixth more bytes.
}


def house_style() -> AbstractContextManager[None]:
    return mpl.rc_context(_STYLE)


def colour(rank: int) -> str:
    return _COLOURS[rank % len(_COLOURS)]


def grader_colour(index: int) -> str:
    """Pick a grader's colour, the darkest first since these also colour small text."""
    return _COLOURS[(0, 3, 1, 6, 4, 2, 5)[index % len(_COLOURS)]]


def marker(rank: int) -> str:
    return _MARKERS[rank % len(_MARKERS)]


def dashes(rank: int) -> Any:
    return _DASHES[rank % len(_DASHES)]


def render(figure: Figure, file_format: str, dpi: int = 200) -> bytes:
    stream = io.BytesIO()
    style: dict[Any, Any] = {
        "pdf.fonttype": 42,  # TrueType, as journals ask.
        "figure.constrained_layout.use": False,  # Or saving gives one to a figure without.
    }
    with house_style(), mpl.rc_context(style):
        figure.savefig(stream, format=file_format, dpi=dpi, **_SAVING[file_format])
    return stream.getvalue()
