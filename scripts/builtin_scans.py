"""The simulated scans that `builtin` learns from, each on a random camera of its own."""

from dataclasses import dataclass, replace

import numpy as np

from spectgrade.config import Preprocessing
from spectgrade.measurement.pipeline import load
from spectgrade.measurement.scan import Request, Scan
from spectgrade.readers.nifti_output import nifti_image
from spectgrade.readers.record import Header
from spectgrade.readers.sources import ImageInMemory
from spectgrade.simulation.cameras import Camera
from spectgrade.simulation.disease import Patient, draw_patients
from spectgrade.simulation.examination import visit
from spectgrade.tasks import Progress, map_in_processes

SEED = 1001
PER_GRADE = [1500, 1000, 750, 750]
_NATIVE_SHARE = 0.7


@dataclass(frozen=True)
class Example:
    patient: Patient
    camera: Camera
    scan: Scan


def simulate_examples(progress: Progress) -> list[Example]:
    patients = list(enumerate(draw_patients(PER_GRADE, np.random.default_rng(SEED))))
    return list(filter(None, map_in_processes(_examine, patients, "Simulating", progress)))


def _examine(numbered: tuple[int, Patient]) -> Example | None:
    number, patient = numbered
    rng = np.random.default_rng([SEED, number + 1])
    native = rng.random() < _NATIVE_SHARE
    camera, volume, _ = visit(patient, (), rng, native=native)
    source = ImageInMemory(str(number), nifti_image(volume, Header(), in_mni=not native))
    scan = load(Request(source, age=patient.age), Preprocessing(), keep_uptake=False)
    if not isinstance(scan, Scan):
        return None
    without_voxels = replace(scan.request, source=replace(source, image=None))
    return Example(patient, camera, replace(scan, request=without_voxels))
