"""The heads other than the plain cumulative link."""

import torch
from torch import Tensor, nn

from spectgrade.networks.base import Head
from spectgrade.networks.cumulative_link import CumulativeLink

_LEAST_PROBABILITY = 1e-6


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
        """The published rule: the grade whose code [grade > k] is nearest to the outputs."""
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
