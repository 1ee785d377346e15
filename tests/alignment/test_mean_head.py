"""Heads with a scalp, a face and a neck."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from spectgrade.alignment import align
from spectgrade.alignment.pose import AlignmentOptions, striatal_distance_mm
from spectgrade.geometry.shapes import MIRROR, pose_matrix, pose_sizes
from spectgrade.geometry.volume import Volume, sample, smoothed
from spectgrade.simulation import phantom
from spectgrade.simulation.anatomy import BRAIN, GRID_AFFINE, mean_head
from spectgrade.simulation.disease import draw_patients
from spectgrade.simulation.examination import examine
from spectgrade.simulation.scanner import NAMED_CAMERAS
from tests.helpers import complaints, measure, ratios_of, read, read_rows

REAL_MEANS = ["means/raclopride_mni", "means/dmfp_mni", "scans/datscan_template_mni"]


def upside_down(volume):
    return replace(volume, voxels=volume.voxels[..., ::-1])


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("end", [0, 1], ids=["dark", "bright"])
def test_a_scalp_may_be_dark_or_bright(end, native, monkeypatch):
    for tissue, limits in list(phantom.UPTAKE_RANGES.items()):
        monkeypatch.setitem(phantom.UPTAKE_RANGES, tissue, [limits[end]] * 2)
    rng = np.random.default_rng(end)
    (patient,) = draw_patients([0, 0, 1, 0], rng)
    volume, pose = examine(patient, NAMED_CAMERAS[2], rng, native=native)
    scan = measure(volume)
    assert striatal_distance_mm(scan.pose, pose.matrix) < 4
    assert not scan.cautions
    assert "upside down" in complaints(upside_down(volume))


def test_the_scans_of_real_heads_that_release_0_2_0_missed(real_data):
    folder = real_data.parent / "cases/heads"
    if not folder.is_dir():
        pytest.skip("The scans in cases/heads are absent.")
    rows = read_rows(folder / "poses.csv")
    assert rows
    for row in rows:
        true = np.array([*row["pose"].split(), 0, 0, 0, 1], float).reshape(4, 4)
        scan = measure(read(folder / row["scan"]))
        assert striatal_distance_mm(scan.pose, true) < 4, row["scan"]
        assert not scan.cautions, row["scan"]


@pytest.mark.parametrize("name", REAL_MEANS)
def test_a_real_mean_stays_in_place_unless_it_is_upside_down(name, real_data):
    volume = read(real_data / f"{name}.nii.gz")
    scan = measure(volume)
    turn = Rotation.from_matrix(scan.pose[:3, :3] / pose_sizes(scan.pose))
    assert np.degrees(turn.magnitude()) < 6
    assert (scan.moved, scan.cautions) == (False, ())
    assert "upside down" in complaints(upside_down(volume))


def test_a_mirrored_scan_has_the_same_ratios_on_the_other_side(left_lesion):
    volume, _ = left_lesion
    scan, mirrored = measure(volume), measure(replace(volume, affine=MIRROR @ volume.affine))
    assert ratios_of(mirrored) == pytest.approx(np.array(ratios_of(scan))[[1, 0, 3, 2]], rel=5e-3)
    assert striatal_distance_mm(MIRROR @ mirrored.pose @ MIRROR, scan.pose) < 0.1


def test_the_striatum_is_never_stretched(left_lesion):
    found = align.align(left_lesion[0], AlignmentOptions())
    from_head = (np.linalg.inv(found.head_pose) @ found.pose)[:3, :3]
    assert np.allclose(from_head @ from_head.T, np.eye(3))


def test_a_putamen_that_lost_its_tail_keeps_its_place():
    head, true = mean_head(), pose_matrix((4, -9, 6), (10, 3, -5), [0.9] * 3)
    usual = {tissue: np.mean(limits) for tissue, limits in phantom.UPTAKE_RANGES.items()}
    healthy = head.paint({"caudate": 6, "accumbens": 5, "putamen": 6})
    y = GRID_AFFINE[1, 3] + GRID_AFFINE[1, 1] * np.arange(healthy.shape[1])[:, None]
    grid, poses = pose_matrix([-126] * 3, stretch=[4] * 3), []
    for binding in (healthy, healthy * np.interp(y, (-2, 10), (0, 1))):
        uptake = head.paint(usual | dict.fromkeys(BRAIN, 1)) + binding
        blurred = smoothed(Volume(uptake, true @ GRID_AFFINE), 11)
        poses.append(measure(Volume(np.nan_to_num(sample(blurred, grid, (64,) * 3)), grid)).pose)
    assert striatal_distance_mm(poses[0], true) < 1.5
    assert striatal_distance_mm(*poses) < 1.5


def test_weak_evidence_never_turns_a_scan_over_but_is_named(left_lesion, monkeypatch):
    monkeypatch.setattr(align, "_UPSIDE_DOWN_MARGIN", np.inf)
    found = align.align(upside_down(left_lesion[0]), AlignmentOptions())
    assert (found.turned_over, found.may_be_upside_down) == (False, True)
