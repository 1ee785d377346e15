"""Rebuilds the bundled model from its seed: .venv/bin/python scripts/build_builtin.py LABEL_MAPS"""

import sys
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
from builtin_scans import SEED, Example, simulate_examples
from joblib import Parallel, delayed
from torch.nn import functional

from spectgrade.cli.terminal import working
from spectgrade.config_files import load_config
from spectgrade.model.ensemble import weights_of
from spectgrade.model.familiarity import familiar_ranges
from spectgrade.model.level import binding_level, levelled, mean_normal_crop
from spectgrade.model.manifest import (
    Manifest,
    add_fingerprint,
    library_versions,
    normal_path,
    weights_path,
    write_manifest,
)
from spectgrade.model.norms import Norms
from spectgrade.model.thresholds import Thresholds
from spectgrade.networks.folded import FoldedEnsemble
from spectgrade.networks.grader import Grader
from spectgrade.scale import Scale
from spectgrade.simulation.cameras import NAMED_CAMERAS
from spectgrade.simulation.disease import Patient, published_mix
from spectgrade.storage.files import fingerprint, write_bytes
from spectgrade.training.augmentation import augment
from spectgrade.training.loop import Stage, run_stage

FOLDER = Path(__file__).parents[1] / "spectgrade/model/builtin"
NETWORKS = 2
"""Of each kind: those that judge by shape, and those that know the camera's level."""
CALIBRATION_SCANS = 400
SETTINGS = {
    "network.channels": [24, 48],
    "network.dropout": 0.1,
    "training.seed": SEED,
    "training.epochs": 40,
    "augmentation.shift_mm": 1.5,
    "augmentation.stretch": 0.06,
    "augmentation.noise": 0.2,
    "augmentation.blur_fwhm_mm": 8.0,
    "rebalancing.method": "none",
}
# The spread of levels: between all cameras, and what a few normals leave open about one.
BLIND_GAIN, LEVELLED_GAIN = 0.3, 0.12
# Other people's nuclei have other shapes, so each crop is bent by a smooth random field.
BEND_MM = 1.5
SCORE_PER_GRADE = 4
# Halfway from a healthy scan to one that has lost half of a posterior putamen. The best cut for
# simulated scans lies lower, and would leave no room for anatomy that the simulator lacks.
NORMAL_UP_TO_SEVERITY = 0.85
# How far real readers may draw each boundary from the simulated one, in grades.
READERS_SDS = (0.15, 0.3, 0.3)
# Clipped streaks of back-projection brighten the air more than the simulator's do.
BRIGHTEST_AIR = 0.3


def camera_gains(examples: list[Example], normal: np.ndarray) -> np.ndarray:
    """No camera is used twice, so its level is regressed on its settings, over the normals."""
    cameras = [example.camera for example in examples]
    design = np.array(
        [
            [one.collimator_fwhm_mm, one.scatter_share, np.log(one.cutoff_per_cm), one.voxel_mm]
            + [one.site == named.site for named in NAMED_CAMERAS]
            for one in cameras
        ]
    )
    healthy = [at for at, example in enumerate(examples) if example.patient.label == 0]
    recovery = [
        binding_level(examples[at].scan.crop, normal)
        / np.mean([list(side.values()) for side in examples[at].patient.binding.values()])
        for at in healthy
    ]
    levels = design @ np.linalg.lstsq(design[healthy], np.log(recovery))[0]
    return np.exp(np.log(np.exp(levels[healthy]).mean()) - levels)


def bent(crops: torch.Tensor, voxel_mm: float) -> torch.Tensor:
    shape = crops.shape[1:]
    field = torch.randn(len(crops), 3, 6, 5, 4) * BEND_MM / voxel_mm
    field = functional.interpolate(field, shape, mode="trilinear", align_corners=True)
    # grid_sample counts from -1 to 1, with the last axis first.
    steps = 2 / (torch.tensor(shape[::-1]) - 1)
    still = functional.affine_grid(torch.eye(3, 4)[None], [1, 1, *shape], align_corners=True)
    grid = still + field.permute(0, 2, 3, 4, 1) * steps
    moved = functional.grid_sample(crops[:, None], grid, padding_mode="border", align_corners=True)
    return moved[:, 0]


def fit(crops: np.ndarray, patients: list[Patient], gain: float, number: int) -> bytes:
    """The simulator knows each patient's severity, which teaches far more than a grade does."""
    config = load_config("default", SETTINGS | {"augmentation.gain": gain})
    rng, voxel_mm = np.random.default_rng([SEED, 0, number]), config.preprocessing.voxel_mm
    torch.manual_seed(SEED + number)
    torch.set_num_threads(1)
    network = Grader(config, 4)
    labels = torch.tensor([patient.label for patient in patients])
    scores = torch.tensor([SCORE_PER_GRADE * (patient.severity - 2) for patient in patients])

    def batch_loss() -> torch.Tensor:
        rows = rng.integers(len(crops), size=config.training.batch_size)
        batch = bent(torch.from_numpy(crops[rows]), voxel_mm)
        features = network.features(augment(batch, config.augmentation, voxel_mm, rng))
        miss = functional.smooth_l1_loss(network.head.severity(features), scores[rows])
        return miss + 0.2 * network.head.loss(features, labels[rows])

    run_stage(Stage(network, batch_loss, None), config.training, len(crops), lambda *_: None)
    return weights_of(network.eval())


def calibrate(weights: list[bytes], crops: np.ndarray, ranks: np.ndarray) -> Thresholds:
    settings = load_config("default", SETTINGS).network
    ensemble = FoldedEnsemble(settings, list(map(safetensors.numpy.load, weights)))
    log_q = np.array(list(map(ensemble.log_probabilities, crops)))
    shares = np.array(published_mix(508)) / 508
    places = [-SCORE_PER_GRADE, 0, SCORE_PER_GRADE]
    guess = Thresholds(slope=1.5, places=places, sds=[0] * 3, shares=shares.tolist())
    fitted = guess.refitted(log_q, np.eye(4)[ranks])
    places = [SCORE_PER_GRADE * (NORMAL_UP_TO_SEVERITY - 2), *fitted.places[1:]]
    sds = [SCORE_PER_GRADE * sd for sd in READERS_SDS]
    return fitted.model_copy(update={"places": places, "sds": sds})


def build(examples: list[Example]) -> None:
    patients, scans = [one.patient for one in examples], [one.scan for one in examples]
    ranks = np.array([patient.label for patient in patients])
    crops = np.stack([scan.crop for scan in scans])
    ordinary = np.array([patient.severity >= 0 for patient in patients])
    normal = mean_normal_crop(crops[ordinary & (ranks == 0)])
    at_one_level = np.stack(list(map(levelled, crops, camera_gains(examples, normal))))
    kinds = [(crops, BLIND_GAIN)] * NETWORKS + [(at_one_level, LEVELLED_GAIN)] * NETWORKS
    held, kept = np.flatnonzero(ordinary[:CALIBRATION_SCANS]), slice(CALIBRATION_SCANS, None)
    weights = Parallel(-1, max_nbytes=None)(
        delayed(fit)(inputs[kept], patients[kept], gain, number)
        for number, (inputs, gain) in enumerate(kinds)
    )
    familiar = familiar_ranges(scans)
    stored_normal = safetensors.numpy.save({"crop": normal})
    manifest = Manifest(
        scale=Scale().names,
        trained_on="simulated",
        scans_per_grade=np.bincount(ranks[kept]).tolist(),
        data_fingerprint=fingerprint(crops.tobytes()),
        versions=library_versions(),
        config=load_config("default", SETTINGS),
        calibration=calibrate(weights[:NETWORKS], crops[held], ranks[held]),
        levelled_calibration=calibrate(weights[NETWORKS:], at_one_level[held], ranks[held]),
        familiar=familiar | {"air": (familiar["air"][0], BRIGHTEST_AIR)},
        norms=Norms(patients=0),
        normal=fingerprint(stored_normal),
        weights=list(map(fingerprint, weights)),
        level_blind=NETWORKS,
    )
    write_bytes(normal_path(FOLDER), stored_normal)
    for number, content in enumerate(weights):
        write_bytes(weights_path(FOLDER, number), content)
    write_manifest(FOLDER, add_fingerprint(manifest))


if __name__ == "__main__":
    with working() as progress:
        build(simulate_examples(Path(sys.argv[1]), progress))
