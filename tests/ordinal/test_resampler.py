import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

from spectgrade import OrdinalGraphResampler, SpectgradeError
from spectgrade.ordinal.graph import OrdinalGraph, beta_from_quantiles, frontier_distribution


@pytest.mark.parametrize(
    ("second", "expected"),
    [(0.65, (1.557505, 2.827326)), (0.75, (0.513435, 1.185988)), (0.85, (0.243473, 0.642007))],
)
def test_reference_beta_parameters(second, expected):
    assert beta_from_quantiles(((0.5, 0.75), (second, 0.9))) == pytest.approx(expected, abs=2e-6)


def test_quantiles_that_fall_are_an_error():
    with pytest.raises(SpectgradeError, match="rise together"):
        beta_from_quantiles(((0.5, 0.9), (0.75, 0.75)))


def test_gamma_frontier_is_clipped_at_the_neighbour():
    deltas = frontier_distribution("gamma")(np.random.default_rng(0), 200_000)
    assert deltas.max() == 1
    assert np.mean(deltas == 1) == pytest.approx(0.0098, abs=0.001)


# A chain 0-1-2-3 across grade 1, with a far pair (4, 5) in grade 1 that no path reaches,
# a point (6) whose nearest neighbour in grade 1 prefers another, and a grade 3 in the way (7).
POINTS = np.array([[0, 0], [2, 0], [3, 0], [5, 0], [2, 9], [3, 9], [-4, 0], [2.5, 0]])
RANKS = np.array([0, 1, 1, 2, 1, 1, 0, 3])


@pytest.mark.parametrize(
    ("grade", "expected"),
    [
        (1, [[1, 0], [1, 2], [2, 3]]),
        (0, [[0, 1], [0, 6]]),  # Every member of the first grade is a source.
        (2, [[3, 2], [3, 7]]),
        (3, [[7, 3]]),
    ],
)
def test_edges_of_a_hand_built_graph(grade, expected):
    assert OrdinalGraph(POINTS, RANKS, [grade], neighbours=1).edges[grade].tolist() == expected


def test_a_detour_is_dropped():
    points, ranks = np.array([[0, 0], [1, 0], [1, 3], [2, 0]], float), np.array([0, 1, 1, 2])
    assert OrdinalGraph(points, ranks, [1], neighbours=2).edges[1].tolist() == [[1, 0], [1, 3]]


def test_with_no_path_across_all_edges_serve():
    points = np.array([[0], [1], [2], [8], [9], [10]], float)
    edges = OrdinalGraph(points, np.array([0, 1, 1, 1, 1, 2]), [1], neighbours=1).edges[1]
    assert edges.tolist() == [[1, 0], [1, 2], [3, 4], [4, 5]]


def test_delta_is_uniform_inside_a_grade_and_beta_on_its_frontier():
    graph = OrdinalGraph(POINTS, RANKS, [1], neighbours=1)
    blends = graph.draw(1, 30_000, frontier_distribution("beta"), np.random.default_rng(0))
    inside = RANKS[blends.partners] == 1
    assert inside.mean() == pytest.approx(1 / 3, abs=0.02)
    assert np.mean(blends.deltas[inside] < 0.5) == pytest.approx(0.5, abs=0.02)
    assert np.mean(blends.deltas[~inside] < 0.5) == pytest.approx(0.75, abs=0.02)


@given(st.lists(st.integers(1, 12), min_size=2, max_size=5), st.sampled_from(["beta", "gamma"]))
def test_balances_with_blends_of_adjacent_classes(counts, frontier):
    y = np.repeat(np.arange(len(counts)), counts)
    X = np.random.default_rng(0).normal(y[:, None, None], 1, (len(y), 2, 3))
    resampler = OrdinalGraphResampler(frontier=frontier, random_state=0)
    new_X, new_y = resampler.fit_resample(X, y)
    a, b = resampler.parents_.T
    assert np.bincount(new_y).tolist() == [max(counts)] * len(counts)
    assert np.array_equal(new_X[: len(X)], X)
    assert np.array_equal(new_y[len(X) :], y[a])
    assert (abs(y[a] - y[b]) <= 1).all()
    assert np.allclose(new_X[len(X) :], X[a] + resampler.deltas_[:, None, None] * (X[b] - X[a]))
    assert np.array_equal(clone(resampler).fit_resample(X, y)[0], new_X)


def test_text_labels_need_an_order_and_absent_classes_are_not_bridged():
    X, y = np.arange(4.0)[:, None], ["low", "low", "low", "high"]
    with pytest.raises(SpectgradeError, match="classes"):
        OrdinalGraphResampler().fit_resample(X, y)
    new_X, new_y = OrdinalGraphResampler(classes=["low", "mid", "high"]).fit_resample(X, y)
    assert new_X[new_y == "high"].ravel().tolist() == [3, 3, 3]
