from dataclasses import replace

import numpy as np
import pytest
import torch

from spectgrade.config_files import load_config
from spectgrade.model.saliency import saliency_map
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
    evidence, other = (saliency_map("occlusion", networks, c, normal) for c in (crop, crop[::-1]))
    assert evidence.any()
    np.testing.assert_allclose(other[::-1], evidence, atol=1e-3 * evidence.max())
