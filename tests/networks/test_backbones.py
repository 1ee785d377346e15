import pytest
import torch

from spectgrade.config_files import load_config
from spectgrade.networks.network import GradingNetwork


def backbone_and_crops(**settings):
    config = load_config(settings=settings)
    torch.manual_seed(0)
    return GradingNetwork(config, 4).backbone.eval(), 1 + 4 * torch.rand(
        3, *config.preprocessing.crop_shape
    )


@pytest.mark.parametrize("name", ["hemispheres", "compact"])
@pytest.mark.parametrize("crop_x_mm", [44, 46])
def test_only_a_symmetric_backbone_claims_to_be(name, crop_x_mm):
    settings = {"network.backbone": name, "preprocessing.crop_x_mm": crop_x_mm}
    backbone, crops = backbone_and_crops(**settings)
    assert torch.allclose(backbone(crops), backbone(crops.flip(1)), atol=1e-6) == backbone.symmetric


def test_the_pattern_channel_discounts_the_level_of_binding():
    backbone, crops = backbone_and_crops()
    before, after = (backbone.encoder.channels(1 + gain * (crops - 1)) for gain in (1, 2))
    assert torch.allclose(after[:, 0], 2 * before[:, 0], atol=1e-5)
    assert torch.allclose(after[:, 1], before[:, 1], rtol=0.07, atol=1e-5)
    assert not backbone.encoder.channels(torch.ones_like(crops)).any()
