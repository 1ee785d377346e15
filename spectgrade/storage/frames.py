"""Tables in memory, as sheets, so that they are read by the same rules as files."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from spectgrade.storage.cells import Row, Sheet, clean_cell

if TYPE_CHECKING:
    import pandas as pd


def sheet_of_rows(name: str, headings: Sequence[object], rows: Iterable[Iterable[object]]) -> Sheet:
    """The headings are row 0."""
    texts = ([_text(value) for value in row] for row in [headings, *rows])
    return Sheet(name, [Row(number, cells) for number, cells in enumerate(texts) if any(cells)])


def sheet_of_frame(name: str, frame: "pd.DataFrame") -> Sheet:
    """An index counts as a column if it has a name, or holds text and may name the scans."""
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    elif frame.index.inferred_type == "string" and "scan" not in frame:
        frame = frame.reset_index(names="scan")
    values = frame.astype(object).where(frame.notna(), None)
    return sheet_of_rows(name, list(frame), values.itertuples(index=False))


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():  # One gap turns a column into floats.
        return str(int(value))
    return "" if value is None else clean_cell(str(value))
