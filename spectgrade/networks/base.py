"""What every head has in common."""

from torch import Tensor, nn

from spectgrade.errors import SpectgradeError


class WrongShapeError(SpectgradeError, RuntimeError):
    """Also a RuntimeError, like torch's own."""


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
        """The loss that the head was designed for, with an optional weight per grade."""
        return nn.functional.nll_loss(self(features), ranks, weight)

    def severity(self, features: Tensor) -> Tensor:
        """A score per sample that rises with the grade: the mean log-odds of the cuts."""
        log_p = self(features)
        up_to, from_on = log_p.logcumsumexp(1), log_p.flip(1).logcumsumexp(1).flip(1)
        return (from_on[:, 1:] - up_to[:, :-1]).mean(dim=1)
