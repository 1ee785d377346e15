from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

import spectgrade
from spectgrade.geometry.atlas import reference_region
from spectgrade.geometry.mni import resample_to_mni
from spectgrade.simulation.disease import draw_patients, published_mix
from spectgrade.simulation.examination import examine
from spectgrade.simulation.phantom import Phantom
from spectgrade.simulation.scanner import NAMED_CAMERAS, acquire, reconstruct, scanner_grid
from tests.helpers import fixed_binding_ratios, read_rows


def test_the_mix_is_the_published_one():
    assert published_mix(508) == [314, 42, 52, 100]
    assert all(sum(published_mix(scans)) == scans for scans in range(1, 200))


@pytest.mark.parametrize("seed", range(3))
def test_the_reader_confuses_only_adjacent_grades(seed):
    patients = draw_patients(published_mix(508), np.random.default_rng(seed))
    labels, true = np.array([(patient.label, patient.true_grade) for patient in patients]).T
    assert abs(labels - true).max() == 1
    assert 0.07 <= spectgrade.ordinal_metrics(labels, true, n_grades=4)["amae"] <= 0.10


@pytest.mark.parametrize("camera", NAMED_CAMERAS, ids=lambda camera: camera.site)
def test_a_point_source_is_reconstructed_in_place_at_spect_resolution(camera):
    activity = np.zeros(scanner_grid(camera)[0], np.float32)
    activity[22, 40, 17] = 1
    counts, transmission = acquire(
        Phantom(activity, 0 * activity), camera, np.random.default_rng(0)
    )
    image = reconstruct(counts, transmission, camera)
    assert np.unravel_index(image.argmax(), image.shape) == (22, 40, 17)
    profile = ndimage.zoom(image[:, 40, 17], 10)
    assert 8 <= (profile > profile.max() / 2).sum() * camera.voxel_mm / 10 <= 15


def test_attenuation_dims_the_centre_unless_corrected():
    camera = replace(NAMED_CAMERAS[1], scatter_share=0, counts=1e9)
    x, y, _ = np.indices(scanner_grid(camera)[0]) - 34
    cylinder = (np.hypot(x, y) < 22).astype(np.float32)
    data = acquire(Phantom(cylinder, cylinder), camera, np.random.default_rng(0))
    corrected = reconstruct(*data, camera)
    plain = reconstruct(*data, replace(camera, corrects_attenuation=False))
    assert corrected[34, 34, 25] / corrected[34, 51, 25] == pytest.approx(1, abs=0.05)
    assert plain[34, 34, 25] / plain[34, 51, 25] < 0.85


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("side", ["left", "right"])
def test_the_recorded_pose_finds_the_lesion_on_its_side(native, side):
    rng = np.random.default_rng(1)
    (patient,) = draw_patients([1, 0, 0, 0], rng)
    patient.binding[side]["posterior_putamen"] = 0
    scan, pose = examine(patient, NAMED_CAMERAS[0], rng, native=native)
    aligned = resample_to_mni(replace(scan, voxels=scan.voxels.astype(float)), pose.matrix)
    ratios = fixed_binding_ratios(aligned / np.nanmean(aligned[reference_region()]))
    assert min(ratios, key=ratios.get) == f"posterior_putamen_{side}"
    assert ratios[f"caudate_{side}"] > 1.5


def test_the_same_seed_gives_the_same_files(tmp_path):
    first, second, other = (
        spectgrade.simulate(tmp_path / name, scans=1, seed=seed)
        for name, seed in (("a", 5), ("b", 5), ("c", 6))
    )
    files = [next(folder.glob("scans/*")) for folder in (first, second, other)]
    assert files[0].read_bytes() == files[1].read_bytes() != files[2].read_bytes()
    assert nib.load(files[0]).shape == (91, 109, 91)
    assert {"true_grade", "turn_x", "site", "age"} <= set(read_rows(first / "labels.csv")[0])
