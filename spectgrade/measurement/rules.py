"""Limits on a measure of quality: past one, a person should look; past the next, it is refused."""

from dataclasses import dataclass

from spectgrade.errors import ScanError


@dataclass(frozen=True, kw_only=True)
class _Limit:
    review: float
    refuse: float | None = None
    reason: str
    """With a place for the measure."""

    def apply(self, measure: float) -> tuple[str, ...]:
        """The caution, if the measure earns one. A measure of NaN meets no limit."""
        if self.refuse is not None and not self._meets(measure, self.refuse):
            raise ScanError(self.reason.format(measure))
        return () if self._meets(measure, self.review) else (self.reason.format(measure),)

    def _meets(self, measure: float, limit: float) -> bool:
        raise NotImplementedError


class AtLeast(_Limit):
    def _meets(self, measure: float, limit: float) -> bool:
        return measure >= limit


class AtMost(_Limit):
    def _meets(self, measure: float, limit: float) -> bool:
        return measure <= limit


class WithinFactor(_Limit):
    """For a quotient that should be 1."""

    def _meets(self, measure: float, limit: float) -> bool:
        return 1 / limit <= measure <= limit
