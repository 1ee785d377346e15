"""Each compiled loop against SciPy or NumPy."""

import ctypes

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, optimize

from spectgrade.geometry.shapes import pose_matrix
from spectgrade.kernels import library
from spectgrade.kernels.least_squares import LeastSquares, Prior
from spectgrade.kernels.volumes import (
    divide_by_peak,
    find_extremes,
    largest_blob,
    mark_gaps,
    sample_lattice,
    sample_points,
    shrink,
    smooth,
)

generators = st.integers(0, 2**16).map(np.random.default_rng)
shapes = st.tuples(*[st.integers(2, 23)] * 3)


def volume(rng, shape):
    """In either memory order."""
    return np.asarray(rng.normal(size=shape), np.float32, order=rng.choice(["C", "F"]))


def some_pose(rng):
    return pose_matrix(rng.normal(0, 1, 3), rng.normal(0, 20, 3), rng.uniform(0.5, 1.5, 3))


def assert_same_samples(found, expected):
    """A point within a thousandth of a voxel of the volume's face may fall on either side."""
    both = np.isfinite(found) & np.isfinite(expected)
    assert (np.isnan(found) != np.isnan(expected)).sum() <= 1 + found.size // 500
    assert found[both] == pytest.approx(expected[both], abs=1e-4)


def test_the_kernels_release_the_gil():
    assert type(library._library) is ctypes.CDLL  # Unlike a PyDLL.


@given(generators, shapes)
def test_points_are_sampled_as_by_scipy(rng, shape):
    voxels, pose = volume(rng, shape), some_pose(rng)
    voxels[1, 1, 1] = np.nan
    points = rng.uniform(-1, np.array(shape)[:, None], (3, 700))
    indices = pose[:3, :3] @ points + pose[:3, 3:]
    expected = ndimage.map_coordinates(voxels, indices, order=1, cval=np.nan)
    assert_same_samples(sample_points(voxels, pose, points), expected)


@given(generators, shapes, shapes)
def test_a_lattice_is_sampled_as_by_scipy(rng, shape, lattice):
    voxels, pose = volume(rng, shape), some_pose(rng)
    expected = ndimage.affine_transform(voxels, pose, output_shape=lattice, order=1, cval=np.nan)
    assert_same_samples(sample_lattice(voxels, pose, lattice), expected)


@given(generators, shapes)
def test_a_volumes_own_lattice_gives_it_back_faces_included(rng, shape):
    voxels = volume(rng, shape)
    assert sample_lattice(voxels, np.eye(4), shape) == pytest.approx(voxels, abs=1e-6)


def test_wild_points_are_outside():
    points = np.array([[np.nan, np.inf, -np.inf, 1e30, -1e30]] * 3)
    assert np.isnan(sample_points(np.ones((4, 4, 4)), np.eye(4), points)).all()


@given(generators, shapes)
def test_smoothing_is_scipys_gaussian(rng, shape):
    voxels, sds = volume(rng, shape), rng.uniform(0.1, 4, 3)
    expected = ndimage.gaussian_filter(voxels, sds, mode="nearest", truncate=3)
    assert smooth(voxels, sds) == pytest.approx(expected, abs=1e-5)


def test_halving_is_scipys_tent_filter_at_every_other_voxel():
    voxels = volume(np.random.default_rng(0), (15, 19, 11))
    expected, inside = voxels, np.ones_like(voxels)
    for axis in (0, 1):
        expected, inside = (
            ndimage.convolve1d(one, [1, 2, 1], axis, mode="constant") for one in (expected, inside)
        )
    assert shrink(voxels, (2, 2, 1)) == pytest.approx((expected / inside)[::2, ::2], abs=1e-5)


@given(generators, shapes)
def test_shrinking_favours_no_side(rng, shape):
    voxels, steps = volume(rng, shape), rng.uniform(1, 3, 3)
    assert shrink(voxels[::-1], steps)[::-1] == pytest.approx(shrink(voxels, steps), abs=1e-5)


@given(generators, st.integers(1, 20), st.integers(1, 15), st.integers(200, 1100))
def test_a_step_is_scipys_bounded_least_squares(rng, parts, parameters, points):
    images, gradients = rng.normal(1, 1, (parts, points)), rng.normal(size=(parts, 3, points))
    jacobian, trust = rng.normal(size=(parameters, 3, points)), rng.uniform(0.3, 1.5, points)
    samples = rng.normal(0.3, 1, parts) @ images + rng.normal(2, 1, points)
    seen = rng.random(points) < 0.8
    root = rng.normal(size=(parameters, parameters))
    prior = Prior(root.T @ root, rng.normal(size=parameters), 7, 0.3)
    fit = LeastSquares(images, gradients, jacobian, trust).solve(
        np.where(seen, samples, np.nan), prior
    )

    def solved(design, target):
        lowest = np.r_[np.zeros(parts), np.full(design.shape[1] - parts, -np.inf)]
        return optimize.lsq_linear(design, target, (lowest, np.inf), "bvls")

    design, target = (np.vstack([images, np.ones(points)]) * trust).T[seen], (samples * trust)[seen]
    still = solved(design, target)
    total = np.linalg.lstsq(design[:, -1:], target)[1][0]
    assert fit.seen == pytest.approx(seen.mean())
    assert fit.weights == pytest.approx(still.x[:parts], abs=1e-3)
    assert fit.explained == pytest.approx(1 - 2 * still.cost / total, abs=1e-3)

    effects = -np.einsum("mdp,k,kdp,p->pm", jacobian, still.x[:parts], gradients, trust)[seen]
    belief = np.sqrt(7 * (2 * still.cost / seen.sum() + 0.3**2)) * root
    joint = np.block([[design, effects], [np.zeros((parameters, parts + 1)), belief]])
    moved = solved(joint, np.r_[target, belief @ prior.pull])
    assert fit.step == pytest.approx(moved.x[parts + 1 :], rel=1e-2, abs=1e-3)


@pytest.mark.parametrize("value", [np.nan, 0, 3])
def test_samples_without_contrast_explain_nothing_and_take_no_step(value):
    rng = np.random.default_rng(0)
    arrays = rng.random((2, 99)), rng.random((2, 3, 99)), rng.random((1, 3, 99)), np.ones(99)
    fit = LeastSquares(*arrays).solve(np.full(99, value), Prior(np.eye(1), np.ones(1), 1, 0))
    assert (fit.explained, *fit.step) == (0, 0)


@given(generators, shapes, st.sampled_from([0, np.nan, np.inf, -np.inf]))
def test_extremes_are_numpys(rng, shape, odd):
    voxels = volume(rng, shape).round()
    voxels[tuple(rng.integers(shape))] = odd
    found = find_extremes(voxels)
    assert (found.low, found.high) == (np.nanmin(voxels), np.nanmax(voxels))
    assert found.hottest == np.nanargmax(voxels.ravel("F"))
    assert found.all_finite == np.isfinite(odd)


@given(generators, shapes)
def test_dividing_by_the_peak_gives_numpys_bits(rng, shape):
    voxels, peak = volume(rng, shape), np.float32(1.3)
    scaled, above = divide_by_peak(voxels, float(peak), 0.5)
    assert np.array_equal(scaled, voxels.clip(-peak) / peak)
    assert above == (scaled > 0.5).sum()


@given(generators, shapes)
def test_gaps_are_scipys_opening_of_the_zeros(rng, shape):
    voxels, cube = volume(rng, shape) * (rng.random(shape) < 0.07), np.ones((3, 3, 3))
    gaps = ndimage.binary_dilation(ndimage.binary_erosion(voxels == 0, cube, border_value=1), cube)
    np.testing.assert_array_equal(mark_gaps(voxels), np.where(gaps, np.nan, voxels))


@given(generators, shapes)
def test_the_largest_blob_is_scipys(rng, shape):
    mask = rng.random(shape) < 0.3
    blobs, _ = ndimage.label(mask)
    found, sizes = largest_blob(mask), np.bincount(blobs.ravel(), mask.ravel())
    assert found.sum() == sizes.max()
    assert len(set(blobs[found]) - {0}) == mask.any()


def test_arrays_of_the_wrong_shape_never_reach_the_c_code():
    with pytest.raises(ValueError, match="2 voxels"):
        sample_points(np.ones((4, 1, 4)), np.eye(4), np.zeros((3, 1)))
    with pytest.raises(ValueError, match="do not go together"):
        LeastSquares(np.ones((2, 9)), np.ones((2, 3, 8)), np.ones((1, 3, 9)), np.ones(9))
