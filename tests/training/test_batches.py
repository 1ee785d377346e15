import numpy as np
import pytest
import torch
from scipy import ndimage

from spectgrade.config import Augmentation
from spectgrade.config_files import load_config
from spectgrade.training.augmentation import _blur, augment
from spectgrade.training.batches import REBALANCING
from spectgrade.training.samples import Samples

STILL = {"shift_mm": 0, "turn_degrees": 0, "stretch": 0, "blur_fwhm_mm": 0, "gain": 0, "noise": 0}
RANKS = np.repeat([0, 1], [30, 6])


def draw(method):
    """The side that is not lost has the uptake 3; lesions alternate between the sides."""
    sides = np.array(
        [np.roll([3 - 2 * rank - at / 100, 3], at % 2) for at, rank in enumerate(RANKS)]
    )
    crops = np.tile(sides[..., None, None], (4, 4)).astype(np.float32)
    samples = Samples(crops, sides[:, 0] < sides[:, 1], RANKS, np.arange(len(RANKS)), 2)
    source = REBALANCING[method](samples.side_matched_crops(), RANKS, load_config(), 0)
    return source.draw(6000, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("method", "rare_share", "blended_share"),
    [
        ("ogo-sp", 0.5, 0.4),
        ("balanced-batches", 0.5, 0),
        ("smote", 0.5, 0.4),
        ("class-weights", 1 / 6, 0),
        ("none", 1 / 6, 0),
    ],
)
def test_shares_of_rare_and_blended_scans(method, rare_share, blended_share):
    batch = draw(method)
    assert batch.ranks.mean() == pytest.approx(rare_share, abs=0.03)
    assert np.mean(batch.lost_noise > 0) == pytest.approx(blended_share, abs=0.03)


def test_a_left_and_a_right_lesion_never_blend_into_a_bilateral_one():
    assert np.allclose(draw("ogo-sp").inputs.max(axis=(1, 2, 3)), 3)


def augmented(crops, lost_noise=0.0, **changes):
    settings, lost = Augmentation(**STILL | changes), np.full(len(crops), lost_noise)
    return augment(crops, lost, settings, 4, np.random.default_rng(0))


@pytest.mark.parametrize("shift_mm", [0, 1e-6])
def test_mirroring_exchanges_only_left_and_right(shift_mm):
    crop = torch.rand(7, 6, 5, generator=torch.Generator().manual_seed(0))
    results = augmented(crop.expand(40, -1, -1, -1), shift_mm=shift_mm)
    same, flipped = (
        sum(torch.allclose(result, view, atol=1e-5) for result in results)
        for view in (crop, crop.flip(0))
    )
    assert same + flipped == 40
    assert 10 < flipped < 30


def test_blur_is_gaussian():
    point = np.zeros((15, 17, 19), np.float32)
    point[7, 8, 9] = 1
    blurred = _blur(torch.from_numpy(point)[None], np.array([2.355]))[0]
    assert np.allclose(blurred, ndimage.gaussian_filter(point, 1), atol=1e-4)


def test_gain_spares_the_background_and_blends_get_their_noise_back():
    background = torch.ones(200, 8, 8, 8)
    assert torch.allclose(augmented(background, gain=0.5), background, atol=1e-5)
    plain, blended = (augmented(background, lost, noise=0.2).var() for lost in (0.0, 0.5))
    assert blended - plain == pytest.approx(0.5 * 0.2**2, rel=0.15)
