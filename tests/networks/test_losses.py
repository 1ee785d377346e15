import numpy as np
import pytest
import torch

from spectgrade import SoftLabelLoss, SpectgradeError, WeightedKappaLoss

P = torch.tensor(
    [[0.7, 0.2, 0.1, 0], [0.1, 0.6, 0.2, 0.1], [0, 0.2, 0.5, 0.3], [0.1, 0.1, 0.2, 0.6]]
)
Y = torch.tensor([0, 1, 3, 3])


def matrix(kind, n_grades=4, **options):
    return SoftLabelLoss(n_grades, kind=kind, **options).targets.numpy()


@pytest.mark.parametrize(
    ("kind", "power", "first", "second"),
    [
        ("binomial", 1, [0.729, 0.243, 0.027, 0.001], [0.254037, 0.441222, 0.255444, 0.049296]),
        (
            "exponential",
            1,
            [0.643914, 0.236883, 0.087144, 0.032059],
            [0.196612, 0.534447, 0.196612, 0.072329],
        ),
        (
            "exponential",
            1.5,
            [0.698069, 0.256805, 0.04126, 0.003866],
            [0.204962, 0.557145, 0.204962, 0.03293],
        ),
        (
            "exponential",
            2,
            [0.721335, 0.265364, 0.013212, 0.000089],
            [0.209729, 0.570101, 0.209729, 0.010442],
        ),
        (
            "beta",
            1,
            [0.822021, 0.162354, 0.015381, 0.000244],
            [0.148368, 0.700753, 0.150084, 0.000795],
        ),
    ],
)
def test_reference_soft_labels(kind, power, first, second):
    expected = [first, second, second[::-1], first[::-1]]
    assert np.allclose(matrix(kind, power=power), expected, atol=1e-6)


def test_reference_triangular_labels():
    expected = [
        [0.972182, 0.027818, 0, 0],
        [0.05, 0.9, 0.05, 0],
        [0, 0.05, 0.9, 0.05],
        [0, 0, 0.009911, 0.990089],
    ]
    assert np.allclose(matrix("triangular"), expected, atol=1e-6)
    with pytest.raises(SpectgradeError, match="2/9"):
        matrix("triangular", alpha=0.3)


def test_poisson_labels_are_the_masses_at_y_plus_a_half():
    masses = np.array([1, 1.5, 1.5**2 / 2, 1.5**3 / 6])
    assert np.allclose(matrix("poisson")[1], masses / masses.sum())


@pytest.mark.parametrize("kind", ["poisson", "binomial", "exponential", "beta", "triangular"])
def test_rows_are_distributions_that_peak_at_the_label(kind):
    for n_grades in range(2, 10 if kind == "binomial" else 17):
        rows = matrix(kind, n_grades)
        assert np.allclose(rows.sum(axis=1), 1)
        assert rows.min() >= 0
        assert rows.argmax(axis=1).tolist() == list(range(n_grades))


def test_uniform_labels_are_torchs_label_smoothing():
    log_p, weight = (P + 0.01).log().log_softmax(dim=1), torch.tensor([1.0, 4, 2, 0.5])
    soft = 0.8 * torch.eye(4)[Y] + 0.05
    expected = torch.nn.functional.cross_entropy(log_p, soft, weight)
    assert SoftLabelLoss(4, kind="uniform", eta=0.2, weight=weight)(log_p, Y) == pytest.approx(
        expected
    )


@pytest.mark.parametrize(("power", "expected"), [(2, 0.3489), (1, 0.4587)])
def test_reference_kappa_loss(power, expected):
    assert WeightedKappaLoss(4, power=power)(P.log(), Y).item() == pytest.approx(expected, abs=1e-4)
