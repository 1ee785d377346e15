"""A column of dates, as spreadsheets save them."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

log = logging.getLogger(__name__)

_FORMS = (
    *("%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)
_CLOCK = re.compile(r"\s+\d?\d:\d\d.*")


def iso_dates(cells: Sequence[str]) -> list[str]:
    """Give each cell as YYYY-MM-DD. Other forms count if only one reading fits them all."""
    days = {cell: _day(cell) for cell in cells}
    others = [cell for cell, day in days.items() if cell and not day]
    readings = {tuple(_day(cell, form) for cell in others) for form in _FORMS}
    whole = [reading for reading in readings if all(reading)]
    if len(whole) == 1:
        days.update(zip(others, whole[0], strict=True))
    else:
        why = "the day and the month cannot be told apart" if whole else "their form is not known"
        log.warning(
            "Dates such as '%s' are not used, since %s. Write them as YYYY-MM-DD.", others[0], why
        )
    return [days[cell] for cell in cells]


def _day(cell: str, form: str = "") -> str:
    with suppress(ValueError):
        moment = (
            datetime.strptime(_CLOCK.sub("", cell), form) if form else datetime.fromisoformat(cell)
        )
        return moment.date().isoformat()
    return ""
