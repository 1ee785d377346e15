"""The ordinal output layer."""

import torch
from torch import Tensor, nn

from spectgrade.errors import SpectgradeError, did_you_mean
from spectgrade.networks.base import Head
from spectgrade.networks.constants import MIN_GAP
from spectgrade.networks.links import LINKS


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
