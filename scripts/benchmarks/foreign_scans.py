"""A second simulator that shares no code, anatomy, camera or grade boundary with `simulate`.

The striata are the Melbourne Subcortex Atlas's, and the head is that of two real templates. It is
frozen: `builtin` is never trained or tuned on it, and it is never changed to suit a result.
"""

import csv
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import nibabel as nib
import numpy as np
from joblib import Parallel, delayed
from nibabel.processing import resample_from_to
from scipy import ndimage
from scipy.spatial.transform import Rotation
from threadpoolctl import threadpool_limits

DATA = Path(os.environ.get("SPECTGRADE_TEST_DATA", Path(__file__).parents[3] / "shared/data"))
# Severity runs from 0 to 1. Three of five healthy patients have exactly 0.
BOUNDARIES = (0.2, 0.52, 0.76)
_READER_SD = 0.035
_VOXEL_MM = 2


@dataclass(frozen=True)
class Camera:
    name: str
    fwhm_mm: float
    scatter: float
    attenuation_per_mm: float
    noise: float
    """At the brain's level of uptake."""


CAMERAS = (
    Camera("north", 9.0, 0.06, 0.0, 0.16),
    Camera("east", 10.5, 0.12, 0.0025, 0.12),
    Camera("south", 12.0, 0.14, 0.001, 0.2),
)


@cache
def _anatomy() -> dict[str, np.ndarray]:
    atlas = nib.as_closest_canonical(nib.load(DATA / "atlas/tian_s2.nii.gz"))
    names = (DATA / "atlas/tian_s2_labels.txt").read_text().split()

    def nuclei(*codes: str) -> np.ndarray:
        numbers = [n for n, name in enumerate(names, 1) if any(code in name for code in codes)]
        return np.isin(atlas.get_fdata(), numbers).astype(np.float32)

    mri = nib.load(DATA / "nifti/avg152T1.hdr.gz").get_fdata().squeeze()
    mri /= np.percentile(mri, 99)
    perfusion = resample_from_to(nib.load(DATA / "not-dat/perfusion_spect_mni.nii.gz"), atlas, 1)
    flow = np.nan_to_num(perfusion.get_fdata())
    brain = _filled(flow > 0.5 * np.percentile(flow, 95))
    head = _filled(ndimage.gaussian_filter(mri, 1.5) > 0.1) | brain
    tissue = np.interp(mri, (0.35, 0.6), (0.15, 1))
    return {
        "background": np.where(brain, tissue, head * np.interp(mri, (0.2, 0.5), (0.35, 0.7))),
        "depth_mm": ndimage.distance_transform_edt(head) * _VOXEL_MM,
        "putamen": nuclei("PUT"),
        "caudate": nuclei("CAU"),
        "accumbens": nuclei("NAc"),
        "pallidum": nuclei("GP"),
        "thalamus": nuclei("THA"),
        "affine": atlas.affine,
    }


def _filled(mask: np.ndarray) -> np.ndarray:
    return ndimage.binary_fill_holes(mask, axes=(0, 1))


def _severity(grade: int, rng: np.random.Generator) -> float:
    """One that the reader puts in this grade."""
    while True:
        severity = 0.0 if rng.random() < 0.23 else rng.random()
        if np.searchsorted(BOUNDARIES, severity + rng.normal(0, _READER_SD)) == grade:
            return severity


def _activity(severity: float, side: str, age: float, rng: np.random.Generator):
    """Also the share of its binding that the worse posterior putamen has lost."""
    parts = _anatomy()
    x, y, _ = np.ogrid[-90:91:2, -126:91:2, -72:109:2]
    is_worse = x < 0 if side == "left" else x > 0
    stage = np.where(is_worse, severity, severity * rng.uniform(0.35 + 0.55 * severity, 1))
    # A front of loss that moves forward through the putamen, and reaches the caudate last.
    frontness = np.clip((y + 16) / 32, 0, 1)
    putamen = 1 - 0.93 * np.clip(1.55 * stage - 0.62 * frontness * stage**0.4, 0, 1)
    caudate = (1 - 0.8 * stage**2.2) * rng.lognormal(0, 0.1)
    binding = 4.7 * rng.lognormal(0, 0.12) * (1 - 0.005 * (age - 65))
    specific = parts["putamen"] * putamen + parts["caudate"] * caudate
    specific += (0.75 * parts["accumbens"] + 0.12 * parts["pallidum"]) * caudate
    activity = parts["background"] + 0.3 * parts["thalamus"] + binding * specific
    tail = parts["putamen"] * (is_worse & (y < 2))
    return activity, 1 - float((tail * putamen).sum() / tail.sum())


def _warped(activity: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Into a head of its own, normalised imperfectly."""
    centre = (np.array(activity.shape)[:, None, None, None] - 1) / 2
    turn = Rotation.from_rotvec(rng.normal(0, 2.5, 3), degrees=True).as_matrix()
    linear = turn * rng.normal(1.03, 0.025, 3)
    arms = np.indices(activity.shape, np.float32) - centre
    places = np.tensordot(linear, arms, 1) + centre + rng.normal(0, 0.8, (3, 1, 1, 1))
    bends = rng.normal(0, 0.6, (3, 8, 9, 8))
    for size in activity.shape:
        stretch = ndimage.zoom(np.eye(bends.shape[1]), (1, size / bends.shape[1]), order=3)
        bends = np.tensordot(bends, stretch, (1, 0))
    return ndimage.map_coordinates(activity, places + bends, np.float32, order=1)


def _imaged(activity: np.ndarray, camera: Camera, rng: np.random.Generator) -> np.ndarray:
    def blurred(image: np.ndarray, fwhm_mm: float) -> np.ndarray:
        for size in image.shape:  # A matrix product per axis is faster than SciPy's filter.
            kernel = ndimage.gaussian_filter1d(np.eye(size), fwhm_mm / 2.355 / _VOXEL_MM)
            image = np.tensordot(image, kernel.astype(np.float32), (0, 0))
        return image

    seen = activity * np.exp(-camera.attenuation_per_mm * _anatomy()["depth_mm"], dtype=np.float32)
    image = blurred(seen, camera.fwhm_mm * rng.uniform(0.95, 1.08))
    image = (1 - camera.scatter) * image + camera.scatter * blurred(seen, 45)
    speckle = blurred(rng.standard_normal(image.shape, np.float32), 0.75 * camera.fwhm_mm)
    image += camera.noise * np.sqrt(image) * speckle / speckle.std()
    return (image.clip(0) * 60).round().astype(np.int16)


def _write_scan(folder: Path, seed: int, index: int, grade: int) -> dict[str, object]:
    rng = np.random.default_rng([seed, index])
    severity, age = _severity(grade, rng), round(rng.uniform(48, 84))
    side, camera = rng.choice(["left", "right"]), CAMERAS[index % len(CAMERAS)]
    activity, loss = _activity(severity, side, age, rng)
    voxels = _imaged(_warped(activity, rng), camera, rng)
    name = f"foreign{seed}-{index:04d}"
    nib.Nifti1Image(voxels, _anatomy()["affine"]).to_filename(folder / f"{name}.nii.gz")
    truth = {"true_severity": severity, "posterior_loss": loss, "worse_side": side}
    scan = {"filename": f"{name}.nii.gz", "grade": grade, "patient": name, "site": camera.name}
    return scan | {"age": age, "origin": "simulated"} | truth


def write_cohort(folder: Path, per_grade: list[int], seed: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    grades = np.random.default_rng(seed).permutation(np.repeat(range(4), per_grade)).tolist()
    _anatomy()
    jobs = (delayed(_write_scan)(folder, seed, *scan) for scan in enumerate(grades))
    with threadpool_limits(1):
        rows = Parallel(-1, backend="threading")(jobs)
    with (folder / "labels.csv").open("w", encoding="utf-8", newline="") as stream:
        table = csv.DictWriter(stream, list(rows[0]))
        table.writeheader()
        table.writerows(rows)
