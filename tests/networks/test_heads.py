"""One contract for every head, then each one's reference values."""

import pytest
import torch
from torch import nn

import spectgrade

HEADS = [
    "CumulativeLink",
    "SoftmaxHead",
    "BinaryDecompositionHead",
    "HypersphereHead",
    "RegressionHead",
]


@pytest.fixture(params=HEADS)
def make_head(request):
    torch.manual_seed(0)
    return getattr(spectgrade, request.param)


@pytest.mark.parametrize("n_grades", [2, 5])
@pytest.mark.parametrize("size", [0, 1, 100])
def test_finite_normalised_log_probabilities_and_gradients(make_head, n_grades, size):
    head, features = make_head(3, n_grades), (size * torch.randn(8, 3)).requires_grad_()
    log_p = head(features)
    assert log_p.logsumexp(dim=1).tolist() == pytest.approx([0] * 8, abs=1e-4)
    assert log_p.shape == (8, n_grades)
    ranks = torch.arange(8) % n_grades
    (log_p.sum() + head.loss(features, ranks) + head.severity(features).sum()).backward()
    assert all(leaf.grad.isfinite().all() for leaf in (features, *head.parameters()))
    assert torch.allclose(head(features[:1]), log_p[:1], rtol=1e-4, atol=1e-4)


def test_learns_an_order_under_a_2d_backbone(make_head):
    ranks = torch.arange(60) % 3
    images = ranks.view(-1, 1, 1, 1) + 0.1 * torch.randn(60, 1, 4, 4)
    backbone, head = nn.Sequential(nn.Conv2d(1, 4, 4), nn.Flatten()), make_head(4, 3)
    optimiser = torch.optim.Adam([*backbone.parameters(), *head.parameters()], 0.05)
    for _ in range(200):
        optimiser.zero_grad()
        head.loss(backbone(images), ranks).backward()
        optimiser.step()
    assert torch.equal(head(backbone(images)).argmax(dim=1), ranks)
    assert (head.severity(backbone(images[:3])).diff() > 0).all()


def test_a_grade_of_weight_zero_teaches_nothing(make_head):
    head, features = make_head(3, 3), torch.randn(3, 3, requires_grad=True)
    head.loss(features, torch.arange(3), torch.tensor([1.0, 0, 1])).backward()
    assert features.grad.any(dim=1).tolist() == [True, False, True]


def test_one_grade_is_an_error(make_head):
    with pytest.raises(spectgrade.SpectgradeError, match="2 or more"):
        make_head(3, 1)


def test_binary_decomposition_reference_values():
    head = spectgrade.BinaryDecompositionHead(3, 4, branches=True)
    nn.init.ones_(head.logits.weight)
    nn.init.zeros_(head.logits.bias)
    features = torch.tensor([[0.9, 0.4, 0.6]]).logit()
    distances = [head.loss(features, torch.tensor([rank])).sqrt().item() for rank in range(4)]
    assert distances == pytest.approx([1.1533, 0.7280, 0.8544, 0.7280], abs=1e-4)
    assert head.loss(features.repeat(2, 1), torch.tensor([0, 0])).item() == pytest.approx(2 * 1.33)
    assert head(features).exp()[0].tolist() == pytest.approx([0.1, 0.3, 0.2, 0.4], abs=1e-4)
    assert head.predict(torch.tensor([[0.9, 0.4, 0.55], [0.9, 0.4, 0.7]]).logit()).tolist() == [
        1,
        3,
    ]


@pytest.mark.parametrize("shape", [(5, 7), (5, 3, 2), (3,)])
def test_the_wrong_width_says_what_was_expected(make_head, shape):
    head = make_head(3, 4)
    for use in (head, head.severity, lambda features: head.loss(features, torch.zeros(5).long())):
        with pytest.raises(spectgrade.SpectgradeError, match=r"shaped \(batch, 3\); found \("):
            use(torch.zeros(shape))
