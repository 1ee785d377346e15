"""What a scan's histogram gives away about changes to its intensities."""

from dataclasses import dataclass

import numpy as np
import scipy

_SAMPLE_SIZE = 100_000
_LEAST_PLATEAU = 0.003
_WELL_FILLED = 5
_LEAST_RUNGS = 8
_EVEN_RUNGS = 0.002


@dataclass(frozen=True)
class Histogram:
    """Of a sample of the finite voxels."""

    levels: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, voxels: np.ndarray) -> "Histogram":
        stride = voxels.size // _SAMPLE_SIZE + 1
        while np.gcd(stride, voxels.size) > 1:  # Or the sample might keep to a few planes.
            stride += 1
        sample = voxels.ravel("K")[::stride]
        levels, counts = np.unique(sample[np.isfinite(sample)], return_counts=True)
        return cls(levels.astype(float), counts)

    def where(self, kept: np.ndarray) -> "Histogram":
        return Histogram(self.levels[kept], self.counts[kept])

    def percentile(self, percent: float) -> float:
        return self.levels[np.searchsorted(self.counts.cumsum(), self.counts.sum() * percent / 100)]

    def share(self, level: float) -> float:
        return self.counts[self.levels == level].sum() / self.counts.sum()

    @property
    def balance(self) -> float:
        """1 if all the values are positive, -1 if negative, and 0 if they cancel."""
        return self.counts @ self.levels / (self.counts @ abs(self.levels))

    def plateau(self) -> float | None:
        """The value of the voxels that were not imaged or had no counts, if there are such."""
        commonest = int(self.counts[:-1].argmax())  # The last may be a ceiling.
        beside = self.counts[[max(commonest - 1, 0), commonest + 1]].max()
        stands_out = commonest == 0 or self.counts[commonest] >= 2 * beside
        level = self.levels[commonest]
        if stands_out and self.share(level) >= _LEAST_PLATEAU and level < self.percentile(99):
            return level
        return None

    def threshold(self) -> float | None:
        """The value under which all were set to zero, if that cut into the head."""
        above = self.where(self.levels > 0)
        if self.levels[0] != 0 or len(above.levels) < 2:
            return None
        first, second = above.levels[:2]
        crowded = above.counts[above.levels < 1.05 * first].sum() > 0.005 * above.counts.sum()
        if crowded and second < 1.4 * first and first > 0.25 * above.percentile(50):
            return first
        return None

    def gamma(self) -> float | None:
        """The power that was taken of whole numbers, which shows in the spacing of the levels."""
        levels, steps = self._rungs()
        if len(steps) < _LEAST_RUNGS:
            return None

        def unevenness(log_gamma: float) -> float:
            power = np.exp(-log_gamma)
            spacing = np.log((levels + steps) ** power - levels**power)
            return float(np.percentile(abs(spacing - np.median(spacing)), 70))

        if unevenness(0) < _EVEN_RUNGS:
            return None
        best = scipy.optimize.minimize_scalar(
            unevenness, bounds=(-1.5, 1.5), options={"xatol": 1e-7}
        )
        return float(np.exp(best.x)) if best.fun < _EVEN_RUNGS else None

    def is_combed(self) -> bool:
        """Whether 8-bit levels lie much wider apart at one end, as a curve leaves them."""
        if self.levels[-1] > 255 or (self.levels % 1).any():
            return False
        _, steps = self._rungs()
        if len(steps) < _LEAST_RUNGS:
            return False
        # Under a root, the first few counts land far apart, however many counts there were.
        first_gaps = np.diff(self.levels[:4]) / (np.median(steps) * self.levels[-1])
        if self.levels[0] == 0 and first_gaps[0] >= 3 and first_gaps[1:].sum() >= 3:
            return True
        low, *_, high = (part.mean() for part in np.array_split(steps, 4))
        return bool(max(low, high) > 1.35 * min(low, high))

    def _rungs(self) -> tuple[np.ndarray, np.ndarray]:
        """Well-filled levels and the steps to their well-filled neighbours, scaled to at most 1."""
        filled = (self.counts >= _WELL_FILLED) & (self.levels > 0)
        paired, levels = filled[:-1] & filled[1:], self.levels / abs(self.levels).max()
        return levels[:-1][paired], np.diff(levels)[paired]
