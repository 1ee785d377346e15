"""Numbers as people type them."""

import math


def parse_number(text: str) -> float:
    """With a decimal point or a decimal comma. NaN if the text is no number."""
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan
