"""Log-probabilities of grades from margins θ_k - f, without ever subtracting two CDFs."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid
from torch.special import log_ndtr

# e^60 leaves float32 room to sum a batch of losses and to backpropagate them.
_MAX_EXPONENT = 60.0


def _logit(margins: Tensor, gaps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    inner = logsigmoid(margins[:, 1:]) + logsigmoid(-margins[:, :-1]) + _log1mexp(-gaps)
    return logsigmoid(margins[:, :1]), inner, logsigmoid(-margins[:, -1:])


def _probit(margins: Tensor, gaps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    # In float32, the gradient of log_ndtr loses all precision far out in the tail.
    margins = margins.double()
    lower, upper = margins[:, :-1], margins[:, 1:]
    reflect = lower + upper > 0  # Only the left tail is precise, and the density is symmetric.
    log_lower = log_ndtr(torch.where(reflect, -upper, lower))
    log_upper = log_ndtr(torch.where(reflect, -lower, upper))
    inner = log_upper + _log1mexp(log_lower - log_upper)
    return log_ndtr(margins[:, :1]), inner, log_ndtr(-margins[:, -1:])


def _cloglog(margins: Tensor, gaps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    log_survival = -margins.clamp(max=_MAX_EXPONENT).exp()
    inner = log_survival[:, :-1] + _log_gumbel_cdf(margins[:, 1:] + _log1mexp(-gaps))
    return _log_gumbel_cdf(margins[:, :1]), inner, log_survival[:, -1:]


def _log_gumbel_cdf(z: Tensor) -> Tensor:
    """log(1 - exp(-e^z)), which tends to z on the left."""
    return torch.where(z < -20, z, _log1mexp(-z.clamp(-20, _MAX_EXPONENT).exp()))


def _log1mexp(x: Tensor) -> Tensor:
    """log(1 - e^x) for x < 0. Each branch is clamped, since `where` passes on a NaN gradient."""
    switch = -math.log(2)
    near_zero = torch.log(-torch.expm1(x.clamp(switch, -torch.finfo(x.dtype).tiny)))
    return torch.where(x >= switch, near_zero, torch.log1p(-x.clamp(max=switch).exp()))


LINKS: dict[str, Callable[[Tensor, Tensor], tuple[Tensor, Tensor, Tensor]]] = {
    "logit": _logit,
    "probit": _probit,
    "cloglog": _cloglog,
}
"""Each maps the margins and the gaps between thresholds to the first, inner and last grades."""
