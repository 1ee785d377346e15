"""Heads, which turn a backbone's features into probabilities of the grades, and their links."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid
from torch.special import log_ndtr

from spectgrade.errors import SpectgradeError, did_you_mean
from spectgrade.networks.numpy_inference import MIN_GAP

# e^60 leaves float32 room to sum a batch of losses and to backpropagate them.
_MAX_EXPONENT = 60.0

_LEAST_PROBABILITY = 1e-6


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
    """Compute log(1 - exp(-e^z)), which tends to z on the left."""
    return torch.where(z < -20, z, _log1mexp(-z.clamp(-20, _MAX_EXPONENT).exp()))


def _log1mexp(x: Tensor) -> Tensor:
    """Compute log(1 - e^x) for x < 0. The clamps keep NaN gradients out of `where`."""
    switch = -math.log(2)
    near_zero = torch.log(-torch.expm1(x.clamp(switch, -torch.finfo(x.dtype).tiny)))
    return torch.where(x >= switch, near_zero, torch.log1p(-x.clamp(max=switch).exp()))


LINKS: dict[str, Callable[[Tensor, Tensor], tuple[Tensor, Tensor, Tensor]]] = {
    "logit": _logit,
    "probit": _probit,
    "cloglog": _cloglog,
}
"""Each maps the margins θ_k - f and the thresholds' gaps to the first, inner and last grades'
log-probabilities, without ever subtracting two CDFs."""


class WrongShapeError(SpectgradeError, RuntimeError):
    """Features of the wrong shape. It is a RuntimeError too, like torch's own."""


class Head(nn.Module):
    """Maps features shaped (batch, in_features) to normalised log-probabilities of the grades."""

    def __init__(self, in_features: int, n_grades: int) -> None:
        super().__init__()
        if n_grades < 2:
            raise SpectgradeError(f"n_grades must be 2 or more; found {n_grades}.")
        self.in_features, self.n_grades = in_features, n_grades

    def _checked(self, features: Tensor) -> Tensor:
        if features.ndim != 2 or features.shape[1] != self.in_features:
            raise WrongShapeError(
                f"{type(self).__name__} expected features shaped (batch, {self.in_features}); "
                f"found {tuple(features.shape)}. Flatten them, and set in_features to their width."
            )
        return features

    def loss(self, features: Tensor, ranks: Tensor, weight: Tensor | None = None) -> Tensor:
        """Compute the loss that the head was designed for, with an optional weight per grade."""
        return nn.functional.nll_loss(self(features), ranks, weight)

    def severity(self, features: Tensor) -> Tensor:
        """Score each sample by the mean log-odds of the cuts, which rises with the grade."""
        log_p = self(features)
        up_to, from_on = log_p.logcumsumexp(1), log_p.flip(1).logcumsumexp(1).flip(1)
        return (from_on[:, 1:] - up_to[:, :-1]).mean(dim=1)


class CumulativeLink(Head):
    """P(y ≤ k) = F(θ_k - f): a head that turns any backbone's features into ordered grades.

    Maps features shaped (batch, in_features) to normalised log-probabilities shaped
    (batch, n_grades), to be trained with `torch.nn.NLLLoss`. The score f is linear in the
    features, the thresholds θ start at 0, 1, 2, ... and stay ordered, and `link` chooses F:
    "logit", "probit" or "cloglog".

    >>> head = spectgrade.CumulativeLink(in_features=8, n_grades=4)
    >>> head(torch.randn(5, 8)).shape
    torch.Size([5, 4])
    """

    def __init__(self, in_features: int, n_grades: int, *, link: str = "logit") -> None:
        super().__init__(in_features, n_grades)
        if link not in LINKS:
            raise SpectgradeError(f"Unknown link '{link}'. {did_you_mean(link, LINKS)}")
        self.link = link
        self.score = nn.Linear(in_features, 1, bias=False)
        self.first_threshold = nn.Parameter(torch.zeros(1))
        self.gap_roots = nn.Parameter(torch.full((n_grades - 2,), (1 - MIN_GAP) ** 0.5))

    @property
    def thresholds(self) -> Tensor:
        return torch.cat([self.first_threshold, self._gaps]).cumsum(0)

    @property
    def _gaps(self) -> Tensor:
        return self.gap_roots**2 + MIN_GAP

    def severity(self, features: Tensor) -> Tensor:
        return self.score(self._checked(features))[:, 0]

    def forward(self, features: Tensor) -> Tensor:
        margins = self.thresholds - self.severity(features)[:, None]
        return torch.cat(LINKS[self.link](margins, self._gaps), dim=1).to(margins.dtype)


class SoftmaxHead(Head):
    """p = softmax(Wx + b): the nominal head, which ignores the order of the grades.

    >>> head = spectgrade.SoftmaxHead(in_features=8, n_grades=4)
    >>> head(torch.randn(5, 8)).shape
    torch.Size([5, 4])
    """

    def __init__(self, in_features: int, n_grades: int) -> None:
        super().__init__(in_features, n_grades)
        self.logits = nn.Linear(in_features, n_grades)

    def forward(self, features: Tensor) -> Tensor:
        return self.logits(self._checked(features)).log_softmax(dim=1)


class BinaryDecompositionHead(Head):
    """o_k = σ(w_k·x + b_k), read as P(y > k), and trained on the summed squared error.

    Probabilities are the differences of the outputs, once those are sorted to fall. With
    `branches`, each output reads its own equal share of the features.

    >>> head = spectgrade.BinaryDecompositionHead(in_features=8, n_grades=4)
    >>> head(torch.randn(5, 8)).shape
    torch.Size([5, 4])
    """

    def __init__(self, in_features: int, n_grades: int, *, branches: bool = False) -> None:
        super().__init__(in_features, n_grades)
        cuts = n_grades - 1
        self.logits = nn.Conv1d(in_features, cuts, 1, groups=cuts if branches else 1)

    def forward(self, features: Tensor) -> Tensor:
        above = self._outputs(features).sort(dim=1, descending=True).values
        ones = torch.ones_like(above[:, :1])
        masses = -above.diff(dim=1, prepend=ones, append=torch.zeros_like(ones))
        return (masses + _LEAST_PROBABILITY).log().log_softmax(dim=1)

    def loss(self, features: Tensor, ranks: Tensor, weight: Tensor | None = None) -> Tensor:
        errors = self._squared_distances(features).gather(1, ranks[:, None])[:, 0]
        return (errors if weight is None else errors * weight[ranks]).sum()

    def predict(self, features: Tensor) -> Tensor:
        """Grade by the published rule: whose code [grade > k] is nearest to the outputs."""
        return self._squared_distances(features).argmin(dim=1)

    def _outputs(self, features: Tensor) -> Tensor:
        return self.logits(self._checked(features)[..., None])[..., 0].sigmoid()

    def _squared_distances(self, features: Tensor) -> Tensor:
        codes = features.new_ones(self.n_grades, self.n_grades - 1).tril(-1)
        return ((self._outputs(features)[:, None] - codes) ** 2).sum(dim=2)


class HypersphereHead(CumulativeLink):
    """A cumulative link on f = ‖Wx + b‖, whose thresholds are the radii of concentric spheres.

    >>> head = spectgrade.HypersphereHead(in_features=8, n_grades=4)
    >>> head(torch.randn(5, 8)).shape
    torch.Size([5, 4])
    """

    def __init__(
        self, in_features: int, n_grades: int, *, dimensions: int = 3, link: str = "logit"
    ) -> None:
        super().__init__(in_features, n_grades, link=link)
        self.score = nn.Linear(in_features, dimensions)
        nn.init.ones_(self.first_threshold)

    def severity(self, features: Tensor) -> Tensor:
        return self.score(self._checked(features)).norm(dim=1)


class RegressionHead(Head):
    """f = w·x + b, trained on its squared distance from the rank.

    Probabilities are a Gaussian of fixed width around f, sampled at the ranks.

    >>> head = spectgrade.RegressionHead(in_features=8, n_grades=4)
    >>> head(torch.randn(5, 8)).shape
    torch.Size([5, 4])
    """

    _SD = 0.4

    def __init__(self, in_features: int, n_grades: int) -> None:
        super().__init__(in_features, n_grades)
        self.rank = nn.Linear(in_features, 1)
        nn.init.constant_(self.rank.bias, (n_grades - 1) / 2)

    def forward(self, features: Tensor) -> Tensor:
        apart = self.rank(self._checked(features)) - torch.arange(
            self.n_grades, device=features.device
        )
        return (-0.5 * (apart / self._SD) ** 2).log_softmax(dim=1)

    def loss(self, features: Tensor, ranks: Tensor, weight: Tensor | None = None) -> Tensor:
        errors = (self.severity(features) - ranks) ** 2
        return (errors if weight is None else errors * weight[ranks]).mean()

    def severity(self, features: Tensor) -> Tensor:
        return self.rank(self._checked(features))[:, 0]
