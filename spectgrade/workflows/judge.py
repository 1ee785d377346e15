"""What turns a loaded scan into a result: a model, or the measurements alone."""

from spectgrade.config import Preprocessing
from spectgrade.measurement.scan import Refusal, Scan
from spectgrade.model.grading import measured_result
from spectgrade.model.model import Model
from spectgrade.model.results import ScanResult
from spectgrade.model.stored import StoredModel
from spectgrade.storage.files import fingerprint


class Judge:
    def __init__(self, stored: StoredModel | None, method: Preprocessing | None = None) -> None:
        """Without a model, it measures by `method`, or else by the newest."""
        self.stored = stored
        self.manifest = stored.manifest if stored else None
        self.method = stored.manifest.config.preprocessing if stored else method or Preprocessing()
        # Release 0.2.0 measured by one method only, and did not name it.
        self.fingerprint: str = "" if self.method.regions == "following" else self.method.regions
        if self.manifest:
            grading = self.manifest.config.grading.model_dump(mode="json")
            self.fingerprint = fingerprint([self.manifest.fingerprint, grading])
        self.command, self.stage, self.table = (
            ("grade", "Grading", "grades") if stored else ("measure", "Measuring", "measures")
        )

    def result(self, scan: Scan | Refusal) -> ScanResult:
        return Model(self.stored).grade(scan) if self.stored else measured_result(scan)
