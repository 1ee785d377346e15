"""What is kept of a scan in a folder of results, to draw the pages that span several scans."""

from dataclasses import dataclass

from spectgrade.model.results import ScanResult
from spectgrade.storage.files import fingerprint


@dataclass(frozen=True)
class Entry:
    result: ScanResult
    thumbnail: str = ""
    origin: str = ""
    stem: str = ""
    """Of its files' names."""
    digest: str = ""
    """Of the scan's content."""
    patient: str = ""
    """Safe to show: the user's own name for them, or a code. Empty if unknown."""
    site: str = ""
    """As a table or --site states it, whether or not the model knows it."""
    day: int | None = None
    """Of the study, as an ordinal."""
    sides_known: bool = True

    @property
    def key(self) -> str:
        """What a reading is stored under: the same for as long as the scan is."""
        return fingerprint([self.result.scan, self.digest])

    @property
    def page(self) -> str:
        return f"reports/{self.stem}.html"

    @property
    def patient_page(self) -> str:
        return patient_page(self.patient) if self.patient else ""


def patient_page(patient: str) -> str:
    return f"patients/{fingerprint(patient.casefold())}.html"
