from datetime import date

import numpy as np

from spectgrade.results.drift import CameraTrend, Point, baseline_of

FIRST_DAY = date(2026, 1, 1).toordinal()


def trend(factors, reconstructions=()):
    rng = np.random.default_rng(0)
    baseline = baseline_of([{"noise": rng.lognormal(0, 0.1)} for _ in range(25)])
    names = reconstructions or [""] * len(factors)
    points = [
        Point(f"scan{at}", FIRST_DAY + at, name, {"noise": factor * rng.lognormal(0, 0.1)})
        for at, (factor, name) in enumerate(zip(factors, names, strict=True))
    ]
    return CameraTrend("North", points, baseline, is_commissioned=True)


def test_a_lasting_change_is_dated():
    assert "North shows drift since about 2026-01 (scan30)" in trend([1] * 30 + [1.7] * 12).warning


def test_odd_scans_and_a_camera_that_was_put_right_are_no_drift():
    assert not trend([1] * 30 + [4, 1, 1, 1, 1, 1, 1, 1]).warning
    assert not trend([1.7] * 30 + [1] * 10).warning


def test_a_changed_reconstruction_is_marked():
    assert trend([1] * 5, ["FBP", "FBP", "", "OSEM", "OSEM"]).reconstruction_changes == [3]
