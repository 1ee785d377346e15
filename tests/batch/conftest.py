from dataclasses import replace

import numpy as np
import pytest

from spectgrade.geometry.volume import Volume
from spectgrade.measurement.scan import Refusal
from spectgrade.readers.raw_scan import Header
from spectgrade.readers.sources import read_source
from tests.helpers import measure


def tiny(value):
    """A volume whose ratios, under `quick_scans`, are all `value`. It has a left and a right."""
    voxels = np.full((16, 16, 4), 10.0)
    voxels[0, 0, 0] = 100 * value
    return Volume(voxels, np.diag([4.0, 4, 4, 1]))


@pytest.fixture
def quick_scans(monkeypatch, left_lesion):
    """Reads each file for real, but takes its ratios from its brightest voxel and its nudge."""
    measured = measure(left_lesion[0], keep_uptake=True)

    def load(request, method, keep_uptake=True):
        try:
            raw = read_source(request.source, request.convention)
        except Exception as error:
            return Refusal.of(request.source.name, error, Header())
        value = float(raw.volume.voxels.max()) / 100 + sum(request.alignment.nudge) / 10
        sbr = dict.fromkeys(measured.sbr, round(value, 3))
        return replace(measured, request=request, header=raw.header, sbr=sbr)

    monkeypatch.setattr("spectgrade.batch.work.load", load)
    monkeypatch.setattr("spectgrade.batch.scan_files.thumbnail", lambda _: "")
    monkeypatch.setattr(
        "spectgrade.batch.scan_files.scan_page",
        lambda report, *_: b"%g" % report.result.sbr.get("putamen_left", 0),
    )
    monkeypatch.setattr("os.fsync", lambda _: None)
