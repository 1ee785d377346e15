"""The ordinal graph of scans: which ones are alike enough to be blended."""

import numpy as np
from scipy import ndimage

from spectgrade.config import Config
from spectgrade.ordinal.graph import OrdinalGraph, shortfall

_SMOOTHING_SD_MM = 3.0


def pairing_features(crops: np.ndarray, config: Config) -> np.ndarray:
    """Smoothed, so that distances measure the pattern of uptake and not the noise."""
    sd = _SMOOTHING_SD_MM / config.preprocessing.voxel_mm
    return ndimage.gaussian_filter(crops, sd, axes=(1, 2, 3)).reshape(len(crops), -1)


def scan_graph(features: np.ndarray, ranks: np.ndarray, config: Config) -> OrdinalGraph:
    return OrdinalGraph(features, ranks, list(shortfall(ranks)), config.rebalancing.neighbours)
