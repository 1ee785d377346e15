"""The default network's ensemble in NumPy, for grading. Tests hold it to torch's results.

Importing torch takes longer than grading a hundred scans, and on so small a network its calls cost
more than their arithmetic. Here each layer is one call of `@` for all the folds, with its batch
norm joined to its weights.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from spectgrade.config import Network

# These are part of the default network. Stored models depend on them, so never change one.
HOTTEST_SHARE = 0.02
"""The share of a crop's voxels whose mean is its peak binding."""
PEAK_OFFSET = 0.5
"""Keeps a scan with no binding left from having its noise blown up into a pattern."""
USUAL_PEAK = 2.0

MIN_GAP = 1e-3
"""Thresholds that met would give a grade no probability, and no gradient to part them again."""

# torch's defaults.
_NORM_EPSILON = 1e-5
_LEAK = 0.01


def runs_in_numpy(settings: Network) -> bool:
    choices = (settings.backbone, settings.hidden, settings.head, settings.link)
    return choices == ("hemispheres", 0, "clm", "logit")


class NumpyEnsemble:
    """Activations are shaped (fold, half, x, y, z, channel). One instance serves many threads."""

    def __init__(self, settings: Network, folds: Sequence[Mapping[str, np.ndarray]]) -> None:
        state = {
            name.removeprefix("backbone.encoder."): np.stack([fold[name] for fold in folds])
            for name in folds[0]
        }
        self._settings = settings
        self._convolutions = [
            _with_batch_norm(state, layer) for layer in range(len(settings.channels))
        ]
        self._dense = state["dense.2.weight"].swapaxes(1, 2).copy(), state["dense.2.bias"][:, None]
        self._score = state["head.score.weight"][:, 0].astype(float)
        self._gaps = state["head.gap_roots"].astype(float) ** 2 + MIN_GAP
        self._thresholds = np.hstack([state["head.first_threshold"], self._gaps]).cumsum(axis=1)

    def log_probabilities(self, crop: np.ndarray) -> np.ndarray:
        margins = self._thresholds - self._scores(crop[None])
        up_to, above = -np.logaddexp(0, -margins), -np.logaddexp(0, margins)
        inner = up_to[:, 1:] + above[:, :-1] + np.log(-np.expm1(-self._gaps))
        mean = np.hstack([up_to[:, :1], inner, above[:, -1:]]).mean(axis=0)
        return mean - np.logaddexp.reduce(mean)

    def severities(self, crops: np.ndarray) -> np.ndarray:
        """Return the networks' mean score of each crop."""
        return self._scores(crops).mean(axis=0)

    def _scores(self, crops: np.ndarray) -> np.ndarray:
        """Score each crop by each network, shaped (network, crop)."""
        width = (crops.shape[1] + 1) // 2
        channels = map(self._channels, crops)
        halves = [half for one in channels for half in (one[:width][::-1], one[-width:])]
        # Occlusion leaves most halves as they were, and equal ones need only one pass.
        keys = [half.tobytes() for half in halves]
        distinct = dict(zip(keys, halves, strict=True))
        encoded = self._encoded(np.stack(list(distinct.values())))
        sides = encoded[:, list(map(list(distinct).index, keys))]
        left, right = sides[:, ::2], sides[:, 1::2]
        features = np.concatenate([np.minimum(left, right), np.maximum(left, right)], axis=-1)
        return (features * self._score[:, None]).sum(axis=-1)

    def _encoded(self, halves: np.ndarray) -> np.ndarray:
        maps = halves[None]
        for layer, stride in zip(self._convolutions, self._settings.strides, strict=True):
            maps = _convolved(maps, stride, *layer)
        return _activated(np.moveaxis(maps, -1, 2).reshape(*maps.shape[:2], -1), *self._dense)

    def _channels(self, crop: np.ndarray) -> np.ndarray:
        binding = crop[..., None] - 1
        if not self._settings.pattern_channel:
            return binding
        count = math.ceil(HOTTEST_SHARE * binding.size)
        hottest = np.sort(binding, axis=None)[-count:]
        peak = (max(float(hottest.mean()), 0) + PEAK_OFFSET) / USUAL_PEAK
        return np.concatenate([binding, binding / peak], axis=-1)


def _with_batch_norm(state: Mapping[str, np.ndarray], layer: int) -> tuple[np.ndarray, np.ndarray]:
    """Join a convolution and its batch norm into one matrix and one offset per network."""
    gain, shift, mean, variance = (
        state[f"convolutions.{layer}.1.{name}"][:, None]
        for name in ("weight", "bias", "running_mean", "running_var")
    )
    kernels = state[f"convolutions.{layer}.0.weight"].transpose(0, 3, 4, 5, 2, 1)
    scale = gain / np.sqrt(variance + _NORM_EPSILON)
    return kernels.reshape(len(kernels), -1, kernels.shape[-1]) * scale, shift - mean * scale


def _convolved(maps: np.ndarray, stride: int, matrix: np.ndarray, offset: np.ndarray) -> np.ndarray:
    padded = np.zeros(np.add(maps.shape, (0, 0, 2, 2, 2, 0)), np.float32)
    padded[:, :, 1:-1, 1:-1, 1:-1] = maps
    windows = sliding_window_view(padded, (3, 3, 3), (2, 3, 4))[:, :, ::stride, ::stride, ::stride]
    # A product for each half, since BLAS has faster kernels for small matrices.
    patches = np.moveaxis(windows, 5, -1).reshape(*maps.shape[:2], -1, matrix.shape[1])
    outputs = _activated(patches, matrix[:, None], offset[:, None])
    return outputs.reshape(len(matrix), *windows.shape[1:5], -1)


def _activated(inputs: np.ndarray, matrix: np.ndarray, offset: np.ndarray) -> np.ndarray:
    outputs = inputs @ matrix
    outputs += offset
    return np.maximum(outputs, _LEAK * outputs, out=outputs)
