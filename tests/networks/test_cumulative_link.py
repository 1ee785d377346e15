import mpmath
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from spectgrade import CumulativeLink, SpectgradeError

LINKS = ["logit", "probit", "cloglog"]


def head_on_scores(link, n_grades=4):
    head = CumulativeLink(1, n_grades, link=link)
    torch.nn.init.ones_(head.score.weight)
    return head


def log_p(link, score):
    return head_on_scores(link)(torch.tensor([[float(score)]]))[0].detach()


@pytest.mark.parametrize(
    ("link", "expected"),
    [
        ("logit", [0.377541, 0.244919, 0.195115, 0.182426]),
        ("probit", [0.308538, 0.382925, 0.241730, 0.066807]),
        ("cloglog", [0.454761, 0.352944, 0.180981, 0.011314]),
    ],
)
def test_reference_probabilities(link, expected):
    assert log_p(link, 0.5).exp().tolist() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("score", "expected"),
    [(-5, [-5.467866, -15.068446, -148.413159]), (20, [-19.458675, -184.366129, -19.458675])],
)
def test_reference_tails(score, expected):
    assert [log_p(link, score)[1].item() for link in LINKS] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("score", [-4, -1.2, 0, 0.5, 3, 40])
def test_values_and_gradients_match_exact_arithmetic(link, score):
    cdf = {
        "logit": lambda z: 1 / (1 + mpmath.exp(-z)),
        "probit": mpmath.ncdf,
        "cloglog": lambda z: 1 - mpmath.exp(-mpmath.exp(z)),
    }[link]
    given_score = torch.tensor([[float(score)]], requires_grad=True)
    for grade, value in enumerate(head_on_scores(link)(given_score)[0]):

        def exact(f, grade=grade):
            steps = [0, cdf(0 - f), cdf(1 - f), cdf(2 - f), 1]
            return mpmath.log(steps[grade + 1] - steps[grade])

        with mpmath.workdps(400):
            expected = float(exact(mpmath.mpf(score))), float(mpmath.diff(exact, score))
        (slope,) = torch.autograd.grad(value, given_score, retain_graph=True)
        assert (value.item(), slope.item()) == pytest.approx(expected, rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("n_grades", [2, 3, 4, 9])
@pytest.mark.parametrize("gap_root", [0.0, 1.0, 6.0])
def test_finite_and_normalised_at_extreme_scores(link, n_grades, gap_root):
    head = head_on_scores(link, n_grades)
    torch.nn.init.constant_(head.gap_roots, gap_root)
    scores = torch.linspace(-100, 100, 81)[:, None].requires_grad_()
    output = head(scores)
    output.sum().backward()
    assert output.isfinite().all()
    assert all(leaf.grad.isfinite().all() for leaf in (scores, *head.parameters()))
    assert output.exp().sum(dim=1).tolist() == pytest.approx([1] * 81, abs=1e-5)


@given(st.lists(st.floats(-5, 5, width=32), min_size=3, max_size=3))
def test_thresholds_stay_ordered(roots):
    head = CumulativeLink(1, 5)
    head.gap_roots.data = torch.tensor(roots)
    assert (head.thresholds.diff() > 0).all()


def test_an_unknown_link_is_not_taken_for_logit():
    with pytest.raises(SpectgradeError, match="Did you mean 'probit'"):
        CumulativeLink(1, 4, link="probti")
