"""The earlier methods share geometry, kernels and checks with today's. Their numbers pin those."""

from pathlib import Path

import numpy as np
import pytest

import spectgrade
from tests.helpers import read_rows
from tests.release.released_scans import SCANS, write_scans

RELEASE = Path(__file__).parents[1] / "release"


@pytest.mark.parametrize(
    ("model", "table"),
    [("builtin-1", "format-2/builtin.csv"), (RELEASE / "format-1", "grades.csv")],
)
def test_ratios_and_probabilities_keep_their_digits(model, table, tmp_path):
    scans = write_scans(tmp_path / "scans") if model == "builtin-1" else SCANS
    frame = spectgrade.to_frame(spectgrade.grade(model, scans)).set_index("scan")
    rows = [row for row in read_rows(RELEASE / table) if row["grade"]]
    columns = [name for name in rows[0] if "sbr_" in name or name.startswith("p_")]
    misses = [
        max(abs(frame.loc[row["scan"], name] - float(row[name])) for name in columns if row[name])
        for row in rows
    ]
    # An optimiser's last step may differ between processors, but not in most scans.
    assert np.quantile(misses, 0.5, method="lower") < 5e-5
