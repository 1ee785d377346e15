from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from spectgrade.config_files import load_config
from spectgrade.model.ensemble import severities
from spectgrade.model.saliency import occlusion
from spectgrade.model.stored import StoredModel
from spectgrade.networks.grader import Grader
from tests.helpers import measure


@pytest.mark.parametrize("method", ["occlusion", "grad-cam"])
def test_saliency_follows_the_lesion_and_the_weights(model, left_lesion, method):
    trained = StoredModel(model, "cpu")
    scan = measure(left_lesion[0])
    evidence = trained.saliency(scan, method)
    assert evidence.shape == scan.crop.shape
    left, right = evidence[: len(evidence) // 2], evidence[len(evidence) // 2 + 1 :]
    assert left.max() > right.max()
    assert left.sum() > right.sum()
    trained._folded = {}  # Or occlusion would keep to the stored weights.
    np.testing.assert_allclose(trained.saliency(scan, method), evidence, atol=1e-4)
    torch.manual_seed(0)
    for network in trained._networks:
        for parameter in network.parameters():
            torch.nn.init.normal_(parameter, std=0.3)
    other = trained.saliency(scan, method)
    assert other.any()
    assert np.corrcoef(evidence.ravel(), other.ravel())[0, 1] < 0.8


def test_occlusion_favours_neither_side(model, left_lesion):
    trained = StoredModel(model, "cpu")
    scan = measure(left_lesion[0])
    mirrored = replace(scan, crop=scan.crop[::-1])
    evidence, other = (trained.saliency(one, "occlusion") for one in (scan, mirrored))
    assert evidence.any()
    np.testing.assert_allclose(other[::-1], evidence, atol=1e-3 * evidence.max())


@pytest.mark.parametrize("change", [{"voxel_mm": 2}, {"crop_x_mm": 52}, {"crop_x_mm": 64}])
def test_occlusion_favours_neither_side_of_other_crops(left_lesion, change):
    config = load_config("default", {f"preprocessing.{key}": v for key, v in change.items()})
    crop = measure(left_lesion[0], **change).crop
    torch.manual_seed(0)
    networks, normal = [Grader(config, 4)], np.maximum(crop, crop[::-1])
    evidence, other = (
        occlusion(partial(severities, networks), one, normal) for one in (crop, crop[::-1])
    )
    assert evidence.any()
    np.testing.assert_allclose(other[::-1], evidence, atol=1e-3 * evidence.max())


def test_occlusion_credits_only_what_moves_the_score():
    normal = np.ones((23, 18, 13), np.float32)
    crop = normal.copy()
    crop[4, 9, 6], crop[18, 9, 6] = 0.25, 0.5
    evidence = occlusion(lambda crops: -crops[:, 4, 9, 6], crop, normal)
    assert abs(np.subtract(np.unravel_index(evidence.argmax(), crop.shape), (4, 9, 6))).max() <= 1
    assert 0.4 < evidence.max() <= 0.75
    assert not evidence[12:].any()
