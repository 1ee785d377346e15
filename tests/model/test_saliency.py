from dataclasses import replace

import numpy as np
import pytest
import torch

from spectgrade.imaging.loading import in_mni
from spectgrade.imaging.preprocessing import prepare
from spectgrade.model.saliency import saliency_map
from spectgrade.model.trained import TrainedModel
from spectgrade.networks.grader import Grader
from spectgrade.settings import load_config


@pytest.mark.parametrize("method", ["occlusion", "grad-cam"])
def test_saliency_follows_the_lesion_and_the_weights(model, left_lesion, method):
    trained = TrainedModel(model, "cpu")
    scan = prepare(in_mni(left_lesion[0]), trained.manifest.config.preprocessing)
    evidence = trained.saliency(scan, method)
    assert evidence.shape == scan.crop.shape
    assert evidence.max(axis=(1, 2)).argmax() < len(evidence) // 2
    torch.manual_seed(0)
    for network in trained._networks:
        for parameter in network.parameters():
            torch.nn.init.normal_(parameter, std=0.3)
    other = trained.saliency(scan, method)
    assert not other.any() or np.corrcoef(evidence.ravel(), other.ravel())[0, 1] < 0.8


def test_occlusion_favours_neither_side(model, left_lesion):
    trained = TrainedModel(model, "cpu")
    scan = prepare(in_mni(left_lesion[0]), trained.manifest.config.preprocessing)
    mirrored = replace(scan, crop=scan.crop[::-1])
    evidence, other = (trained.saliency(one, "occlusion") for one in (scan, mirrored))
    np.testing.assert_allclose(other[::-1], evidence, atol=1e-3 * evidence.max())


@pytest.mark.parametrize("change", [{"voxel_mm": 2}, {"crop_x_mm": 52}, {"crop_x_mm": 64}])
def test_occlusion_favours_neither_side_of_other_crops(left_lesion, change):
    config = load_config("default", {f"preprocessing.{key}": v for key, v in change.items()})
    crop = prepare(in_mni(left_lesion[0]), config.preprocessing).crop
    torch.manual_seed(0)
    networks, normal = [Grader(config, 4)], np.maximum(crop, crop[::-1])
    evidence, other = (saliency_map("occlusion", networks, c, normal) for c in (crop, crop[::-1]))
    assert evidence.any()
    np.testing.assert_allclose(other[::-1], evidence, atol=1e-3 * evidence.max())
