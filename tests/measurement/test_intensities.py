from dataclasses import replace

import numpy as np
import pytest

from tests.helpers import complaints, measure, ratios_of, read, scans_of


@pytest.fixture(scope="module", params=[0, 2], ids=["normal", "moderate"])
def volume(request, cohort):
    stored = read(scans_of(cohort, request.param)[0])
    return replace(stored, voxels=stored.voxels.clip(0))


def _noise(voxels):
    """So that no one value gives the offset away."""
    return np.random.default_rng(0).random(voxels.shape, np.float32)


def with_hot_voxel(voxels):
    altered = voxels.copy()
    altered[58, 62, 37] = 40 * voxels.max()
    return altered


@pytest.mark.parametrize(
    ("alter", "note"),
    [
        (lambda voxels: voxels + voxels.max() / 3, "offset was removed"),
        (lambda voxels: (voxels - voxels.mean()) / voxels.std(), "offset was removed"),
        (lambda voxels: voxels / voxels[voxels > 0].mean() - 1, "offset was removed"),
        (lambda voxels: voxels**0.5, "gamma curve of 0.50"),
        (lambda voxels: voxels**1.6, "gamma curve of 1.60"),
        (with_hot_voxel, "Stray hot voxels (1)"),
    ],
)
def test_what_can_be_undone_is_undone_and_noted(volume, alter, note):
    scan = measure(replace(volume, voxels=alter(volume.voxels)))
    assert ratios_of(scan) == pytest.approx(ratios_of(measure(volume)), abs=0.01)
    assert note in " ".join(scan.notes)
    assert not scan.cautions


@pytest.mark.parametrize(
    ("alter", "cause"),
    [
        (lambda voxels, peak: voxels.clip(max=0.7 * peak), "saturated"),
        (lambda voxels, peak: voxels * (voxels > 0.4 * peak), "thresholded"),
        (lambda voxels, peak: voxels + peak * (0.08 + 1e-3 * _noise(voxels)), "added offset"),
        (lambda voxels, peak: np.round(255 * (voxels / voxels.max()) ** 0.4), "gamma curve"),
    ],
)
def test_the_rest_is_named(volume, alter, cause):
    striatal_peak = volume.voxels[25:66, 50:76, 30:44].max()
    assert cause in complaints(replace(volume, voxels=alter(volume.voxels, striatal_peak)))


@pytest.mark.parametrize("highest", [40, 120, 255])
def test_plain_counts_are_not_taken_for_a_curve(volume, highest):
    counts = np.round(highest * volume.voxels / volume.voxels.max())
    assert not complaints(replace(volume, voxels=counts))
