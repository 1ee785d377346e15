"""A labelled data set: first surveyed from names alone, then with its scans loaded."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spectgrade.cohort.findings import Finding
from spectgrade.cohort.labels import Label
from spectgrade.imaging.discovery import ScanFile
from spectgrade.imaging.preprocessing import PreparedScan
from spectgrade.scale import Scale
from spectgrade.storage.files import fingerprint


@dataclass(frozen=True)
class Survey:
    scale: Scale
    files: list[ScanFile]
    labels: list[Label]
    findings: list[Finding]

    @cached_property
    def ranks(self) -> np.ndarray:
        return np.array([label.rank for label in self.labels], np.int64)

    @cached_property
    def patients(self) -> np.ndarray:
        return patient_numbers([label.patient for label in self.labels])


@dataclass(frozen=True)
class Cohort(Survey):
    scans: list[PreparedScan]

    @property
    def simulated(self) -> bool:
        """True if even one scan is simulated."""
        return any(label.origin == "simulated" for label in self.labels)

    @property
    def fingerprint(self) -> str:
        contents = [scan.fingerprint for scan in self.scans]
        return fingerprint([contents, self.ranks.tolist(), self.patients.tolist()])


def patient_numbers(patients: list[str]) -> np.ndarray:
    return np.unique([patient.casefold().lstrip("0") for patient in patients], return_inverse=True)[
        1
    ]
