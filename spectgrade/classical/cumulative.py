"""Small models under the cumulative link, fitted by penalised maximum likelihood with L-BFGS."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy import optimize
from sklearn.utils import check_random_state
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from spectgrade.classical.base import OrdinalClassifier, needs_ordered_classes
from spectgrade.networks.device import repeatably_on
from spectgrade.networks.heads import CumulativeLink, HypersphereHead


class _CumulativeModel(OrdinalClassifier):
    penalty: float
    max_iter: int

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return self._belief(self._checked(X))

    def _build(self, n_features: int, n_grades: int) -> nn.Sequential:
        raise NotImplementedError

    def _start(self, shape: torch.Size) -> np.ndarray:
        return np.zeros(shape)

    def _fit(self, X: np.ndarray, ranks: np.ndarray, n_grades: int) -> None:
        with torch.random.fork_rng([]):
            network: Any = self._build(X.shape[1], n_grades).double()
        layers = [layer for layer in network.modules() if isinstance(layer, nn.Linear)]
        for parameter in (parameter for layer in layers for parameter in layer.parameters()):
            parameter.data = torch.from_numpy(self._start(parameter.shape))
        parameters = list(network.parameters())
        inputs, targets = torch.tensor(X), torch.tensor(ranks)

        def loss_and_gradient(vector: np.ndarray) -> tuple[float, np.ndarray]:
            vector_to_parameters(torch.tensor(vector), parameters)
            size = sum((layer.weight**2).sum() for layer in layers)
            decay = self.penalty * size / (2 * len(X))
            loss = nn.functional.nll_loss(network(inputs), targets) + decay
            return loss.item(), parameters_to_vector(torch.autograd.grad(loss, parameters)).numpy()

        start = parameters_to_vector(parameters).detach().numpy()
        with repeatably_on(inputs.device):
            found = optimize.minimize(
                loss_and_gradient,
                start,
                jac=True,
                method="L-BFGS-B",
                options={"maxiter": self.max_iter},
            )
        vector_to_parameters(torch.tensor(found.x), parameters)
        self.network_, self.n_iter_ = network.requires_grad_(False), max(found.nit, 1)
        self.thresholds_ = network[-1].thresholds.numpy()

    def _belief(self, X: np.ndarray) -> np.ndarray:
        return self.network_(torch.tensor(X)).exp().numpy()


class POM(_CumulativeModel):
    """P(y ≤ k) = F(θ_k - w·x), the proportional odds model. `penalty` is λ in λ‖w‖²/(2N).

    >>> spectgrade.POM().fit(X, y).predict([[0, 0], [2, 2]]).tolist()
    [0, 2]
    """

    def __init__(self, *, link: str = "logit", penalty: float = 0.0, max_iter: int = 500) -> None:
        self.link = link
        self.penalty = penalty
        self.max_iter = max_iter

    def _build(self, n_features: int, n_grades: int) -> nn.Sequential:
        return nn.Sequential(CumulativeLink(n_features, n_grades, link=self.link))

    def __sklearn_tags__(self) -> Any:
        return needs_ordered_classes(super().__sklearn_tags__())


class NNPOM(_CumulativeModel):
    """P(y ≤ k) = σ(θ_k - β·σ(Wx + c)). `penalty` is λ in λ(‖W‖² + ‖β‖²)/(2N).

    >>> spectgrade.NNPOM().fit(X, y).predict([[0, 0], [2, 2]]).tolist()
    [0, 2]
    """

    def __init__(
        self,
        *,
        hidden: int = 50,
        penalty: float = 0.01,
        max_iter: int = 500,
        random_state: int | None = 0,
    ) -> None:
        self.hidden = hidden
        self.penalty = penalty
        self.max_iter = max_iter
        self.random_state = random_state

    def _fit(self, X: np.ndarray, ranks: np.ndarray, n_grades: int) -> None:
        self._random = check_random_state(self.random_state)
        super()._fit(X, ranks, n_grades)

    def _start(self, shape: torch.Size) -> np.ndarray:
        return self._random.uniform(-0.5, 0.5, shape)

    def _build(self, n_features: int, n_grades: int) -> nn.Sequential:
        return nn.Sequential(nn.Linear(n_features, self.hidden), nn.Sigmoid(), self._head(n_grades))

    def _head(self, n_grades: int) -> CumulativeLink:
        return CumulativeLink(self.hidden, n_grades)


class HypersphereNetwork(NNPOM):
    """P(y ≤ k) = σ(θ_k - ‖Vσ(Wx + c) + d‖): the classes lie between concentric spheres in 3D.

    >>> spectgrade.HypersphereNetwork().fit(X, y).predict([[0, 0], [2, 2]]).tolist()
    [0, 2]
    """

    def _head(self, n_grades: int) -> CumulativeLink:
        return HypersphereHead(self.hidden, n_grades)
