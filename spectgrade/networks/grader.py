"""A backbone under a head, as a config describes them."""

from collections import OrderedDict

from torch import nn

from spectgrade.config import Config
from spectgrade.networks.backbones import BACKBONES
from spectgrade.networks.cumulative_link import CumulativeLink

# Thresholds learn slowly, so they start about where they would end: far enough apart for an
# inner grade to reach a probability of 0.75.
_THRESHOLD_SPACING = {"logit": 4.0, "probit": 2.4, "cloglog": 2.8}


def build_network(config: Config, n_grades: int) -> nn.Module:
    settings = config.network
    backbone = BACKBONES[settings.backbone](settings, config.preprocessing.crop_shape)
    head = CumulativeLink(backbone.out_features, n_grades, link=settings.link)
    spacing = _THRESHOLD_SPACING[settings.link]
    nn.init.constant_(head.first_threshold, -spacing * (n_grades - 2) / 2)
    nn.init.constant_(head.gap_roots, spacing**0.5)
    return nn.Sequential(OrderedDict(backbone=backbone, head=head))
