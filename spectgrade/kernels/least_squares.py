"""Fitting a template, which is a sum of images with non-negative weights, to a scan's samples."""

import ctypes
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from spectgrade.kernels.library import Size, kernel

_MOST_UNKNOWNS = 46  # Parts and parameters together, as least_squares.c has room for.


class _Arrays(ctypes.Structure):
    _fields_ = (
        *((name, Size) for name in ("points", "parts", "parameters")),
        *((name, ctypes.c_void_p) for name in ("images", "gradients", "jacobian", "trust")),
    )


_fit_template = kernel(
    "fit_template", ctypes.POINTER(_Arrays), *[ndarray] * 3, *[ctypes.c_double] * 2, ndarray
)


@dataclass(frozen=True)
class Prior:
    """A Gaussian prior on the parameters, and how much the samples count against it."""

    precision: ndarray
    """The inverse of its covariance."""
    pull: ndarray
    """The step that would take the parameters to its mean."""
    points_per_blob: float
    """How many neighbouring samples share their noise, and so count as one."""
    least_noise: float
    """The misfit of anatomy, which no number of counts removes."""


@dataclass(frozen=True)
class Solution:
    seen: float
    """The share of the samples that are not NaN."""
    explained: float
    """The share of their variance that the template accounts for, before the step."""
    weights: ndarray
    step: ndarray


class LeastSquares:
    """Minimises ‖trust·(samples + (jacobian·∇template)·step - template - c)‖²/σ², plus the prior.

    Args:
        images: The template's parts at its points, shaped (part, point).
        gradients: Theirs, shaped (part, 3, point).
        jacobian: How each parameter moves the points, shaped (parameter, 3, point).
        trust: How much each point counts, with a mean square of about 1.
    """

    def __init__(self, images: ndarray, gradients: ndarray, jacobian: ndarray, trust: ndarray):
        (parts, points), parameters = images.shape, len(jacobian)
        shapes = ((parts, 3, points), (parameters, 3, points), (points,))
        if (gradients.shape, jacobian.shape, trust.shape) != shapes:
            raise ValueError("The template's arrays do not go together.")
        if parts + parameters > _MOST_UNKNOWNS:
            raise ValueError("The template has too many parts and parameters.")
        given = (images, gradients, jacobian, trust)
        self._kept = [np.ascontiguousarray(one, np.float32) for one in given]
        self._arrays = _Arrays(points, parts, parameters, *(one.ctypes.data for one in self._kept))

    def solve(self, samples: ndarray, prior: Prior | None = None) -> Solution:
        """Fit the parts' weights and, given a prior, one Gauss-Newton step of the parameters."""
        parts, parameters = self._arrays.parts, self._arrays.parameters
        samples = np.ascontiguousarray(samples, np.float32).reshape(self._arrays.points)
        answer = np.zeros(2 + parts + parameters)
        if prior is None:
            _fit_template(self._arrays, samples, None, None, 0, 0, answer)
        else:
            precision = np.ascontiguousarray(prior.precision, float).reshape(parameters, parameters)
            pull = np.ascontiguousarray(prior.pull, float).reshape(parameters)
            noise = prior.points_per_blob, prior.least_noise
            _fit_template(self._arrays, samples, precision, pull, *noise, answer)
        return Solution(
            float(answer[0]), float(answer[1]), answer[2 : 2 + parts], answer[2 + parts :]
        )
