"""A head made of ellipsoids, painted into a scanner's voxels. Released seeds rely on it."""

from dataclasses import dataclass

import numpy as np

from spectgrade.geometry.shapes import MIRROR, Ellipsoid, pose_matrix
from spectgrade.simulation.disease import Patient
from spectgrade.simulation.phantom import Canvas, Phantom, draw_atrophy, patchiness

USUAL_SIZE = 0.93
"""As a share of the MNI head's, which is larger than most real ones."""

_HEAD = Ellipsoid((0, -14, 6), (83, 104, 87))
_FACE_AND_NECK = (Ellipsoid((0, 30, -62), (66, 62, 68)), Ellipsoid((0, -28, -110), (60, 62, 110)))
_SKULL = Ellipsoid((0, -15, 10), (76, 96, 75))
_CEREBRUM = Ellipsoid((0, -17, 16), (68, 87, 60))
_WHITE_MATTER = Ellipsoid((0, -16, 22), (46, 64, 34))
_FISSURE = Ellipsoid((0, -17, 44), (2, 88, 34))
_CEREBELLUM = Ellipsoid((0, -60, -34), (50, 30, 22))
_BRAINSTEM = Ellipsoid((0, -27, -34), (13, 13, 32))
_MIDBRAIN = Ellipsoid((0, -20, -10), (11, 10, 9))
_NASAL_MUCOSA = Ellipsoid((0, 52, -48), (10, 24, 16))

# Paired structures are given on the right.
_TEMPORAL_LOBE = Ellipsoid((43, -8, -22), (21, 38, 20))
_THALAMUS = Ellipsoid((11, -18, 7), (9, 14, 9))
_VENTRICLE = (
    Ellipsoid((8, -6, 21), (5, 31, 6), (-8, 0, 10)),
    Ellipsoid((25, -42, 11), (6, 14, 11), (0, 0, 20)),
    Ellipsoid((3.5, 17, 11), (3, 9, 9), (0, 15, -15)),
)
_SALIVARY_GLANDS = (
    Ellipsoid((58, -12, -66), (11, 15, 22)),
    Ellipsoid((32, 18, -112), (11, 15, 12)),
)

# Not the measuring regions: those never fit a real patient exactly either.
_PUTAMEN = (
    Ellipsoid((22, 10, -2), (7, 9.5, 11), (0, 10, 25)),
    Ellipsoid((26.5, -1, 2), (6, 11, 12), (0, 0, 18)),
    Ellipsoid((29.5, -12, 3), (4.5, 10.5, 9), (10, 0, 6)),
)
_CAUDATE = (
    Ellipsoid((12.5, 15, 5), (6, 9.5, 10), (10, 20, -15)),
    Ellipsoid((14, 4, 15), (4.5, 12, 6), (-30, 0, 0)),
    Ellipsoid((16, -13, 21), (2.5, 11, 3), (-8, 0, 10)),
)
_ACCUMBENS = Ellipsoid((12.5, 13, -6), (6.5, 7.5, 5.5))
_PALLIDUM = Ellipsoid((19.5, -3, -1), (4, 9, 6), (0, 0, 25))
_STRIATUM_CENTRE = (21, 5, 3)


def paint_ellipsoids(
    patient: Patient, shape: tuple[int, ...], voxel_to_mni: np.ndarray, rng: np.random.Generator
) -> Phantom:
    canvas = Canvas(shape, voxel_to_mni)
    atrophy = draw_atrophy(patient, rng)
    tissue = _paint_head(canvas, rng)
    brain = _paint_brain(canvas, atrophy, rng)
    canvas.activity *= patchiness(shape, rng)
    glands, build = rng.lognormal(0.6, 0.55), _StriatalBuild.draw(atrophy, rng)
    for side, to_side in (("left", MIRROR), ("right", np.eye(4))):
        for gland in _SALIVARY_GLANDS:
            canvas.fill(to_side @ gland.matrix, glands * rng.lognormal(0, 0.15))
        _paint_striatum(canvas, patient.binding[side], to_side, build, rng)
    return Phantom(canvas.activity, tissue, brain)


@dataclass(frozen=True)
class _StriatalBuild:
    """What a patient's two striata have in common."""

    place: np.ndarray
    size: np.ndarray
    caudate_shift: np.ndarray
    caudate_body: float
    """Its binding, like the accumbens's, as a share of the caudate head's."""
    accumbens: float
    pallidum: float
    """As a share of the anterior putamen's."""
    gradient_y: np.ndarray
    """Where the posterior putamen's binding gives way to the anterior's."""

    @classmethod
    def draw(cls, atrophy: float, rng: np.random.Generator) -> "_StriatalBuild":
        # Widening ventricles push the caudates apart, and the putamina a little.
        shift = rng.normal((1.5 * (atrophy - 1), 0, 0), (0.9, 1.2, 1.2))
        centre = np.array(_STRIATUM_CENTRE)
        change = pose_matrix(centre + shift, rng.normal(0, 2.5, 3), rng.lognormal(0, 0.035, 3))
        return cls(
            place=change @ pose_matrix(-centre),
            size=rng.lognormal(0, 0.05, 3),
            caudate_shift=rng.normal((2 * (atrophy - 1), 0, -0.5 * (atrophy - 1)), 0.8),
            caudate_body=rng.uniform(0.5, 1),
            accumbens=rng.uniform(0.45, 1),
            pallidum=rng.uniform(0, 0.25),
            gradient_y=rng.normal(2, 2) + rng.uniform(3, 12) * np.array([-1, 1]),
        )


def _paint_head(canvas: Canvas, rng: np.random.Generator) -> np.ndarray:
    build = pose_matrix(stretch=rng.normal(1, 0.02, 3))
    tissue = canvas.union([build @ part.matrix for part in (_HEAD, *_FACE_AND_NECK)])
    canvas.activity += tissue * rng.uniform(0.35, 1)
    canvas.fill(build @ _SKULL.matrix, rng.uniform(0.2, 0.55))
    canvas.fill(_NASAL_MUCOSA.matrix, rng.lognormal(0.1, 0.35))
    return tissue


def _paint_brain(canvas: Canvas, atrophy: float, rng: np.random.Generator) -> np.ndarray:
    canvas.fill(_CEREBRUM.matrix @ pose_matrix(stretch=rng.normal(1, 0.015, 3)), 1)
    canvas.fill(_WHITE_MATTER.matrix, rng.normal(0.97, 0.05))
    canvas.fill(_FISSURE.matrix @ pose_matrix(stretch=(atrophy, 1, 1)), 0.4)
    canvas.fill(_CEREBELLUM.matrix, rng.normal(0.9, 0.05))
    canvas.fill(_BRAINSTEM.matrix, 1.1)
    # The tracer also binds to serotonin transporters, in the midbrain and the thalamus.
    serotonin = rng.lognormal(0, 0.3)
    canvas.fill(_MIDBRAIN.matrix, 1 + 0.9 * serotonin)
    for to_side in (MIRROR, np.eye(4)):
        canvas.fill(to_side @ _TEMPORAL_LOBE.matrix, 1)
        canvas.fill(to_side @ _THALAMUS.matrix, 1 + 0.35 * serotonin)
        for part in _VENTRICLE:
            canvas.fill(to_side @ part.matrix @ pose_matrix(stretch=(atrophy, 1, atrophy)), 0.1)
    parts = [part.matrix for part in (_CEREBRUM, _CEREBELLUM, _BRAINSTEM, _TEMPORAL_LOBE)]
    return canvas.union([*parts, MIRROR @ _TEMPORAL_LOBE.matrix])


def _paint_striatum(
    canvas: Canvas,
    binding: dict[str, float],
    to_side: np.ndarray,
    build: _StriatalBuild,
    rng: np.random.Generator,
) -> None:
    place = to_side @ pose_matrix(rng.normal(0, 0.6, 3)) @ build.place
    caudate_place = place @ pose_matrix(build.caudate_shift)

    def nucleus(at: np.ndarray, *parts: Ellipsoid) -> np.ndarray:
        stretch = build.size * rng.lognormal(0, 0.02, 3)
        quirks = pose_matrix(rng.normal(0, 0.04, 3), stretch=stretch)
        return canvas.union([at @ part.matrix @ quirks for part in parts])

    putamen = nucleus(place, *_PUTAMEN)
    inside = np.nonzero(putamen)
    to_y = (np.linalg.inv(place) @ canvas.voxel_to_mni)[1]
    back_and_front = (binding["posterior_putamen"], binding["anterior_putamen"])
    putamen[inside] *= np.interp(to_y[:3] @ inside + to_y[3], build.gradient_y, back_and_front)
    head, *body = _CAUDATE
    others = [
        nucleus(caudate_place, head) * binding["caudate"],
        nucleus(caudate_place, *body) * (build.caudate_body * binding["caudate"]),
        nucleus(place, _ACCUMBENS) * (build.accumbens * binding["caudate"]),
        nucleus(place, _PALLIDUM) * (build.pallidum * binding["anterior_putamen"]),
    ]
    canvas.activity += np.maximum.reduce([putamen, *others])
