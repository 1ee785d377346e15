"""What turns a loaded scan into a result: a model, or the measurements alone."""

from spectgrade.config import Preprocessing
from spectgrade.measurement.scan import Refusal, Scan
from spectgrade.model.grading import measured_result
from spectgrade.model.model import Model
from spectgrade.model.results import ScanResult
from spectgrade.model.stored import StoredModel
from spectgrade.storage.files import fingerprint


class Judge:
    def __init__(self, stored: StoredModel | None) -> None:
        self.stored = stored
        self.manifest = stored.manifest if stored else None
        self.method = stored.manifest.config.preprocessing if stored else Preprocessing()
        self.fingerprint = ""
        if self.manifest:
            grading = self.manifest.config.grading.model_dump(mode="json")
            self.fingerprint = fingerprint([self.manifest.fingerprint, grading])
        self.command, self.stage, self.table = (
            ("grade", "Grading", "grades") if stored else ("measure", "Measuring", "measures")
        )

    def result(self, scan: Scan | Refusal) -> ScanResult:
        return Model(self.stored).grade(scan) if self.stored else measured_result(scan)
