"""A trained model on cameras with 25% lower binding: as it is, adapted, and trained pooled."""

import time

import workbench
from scoring import show

from spectgrade import adapt

SEEDS = workbench.SEEDS


def normals(camera, count: int, seed: int):
    pool = workbench.unseen_pool(camera)
    rows = workbench.some_rows(pool, [count, 0, 0, 0], seed)
    return workbench.subset(f"normals-{camera.site}-{count}-{seed}", (pool, rows))


def pooled(seed: int):
    """508 scans, of which a fifth are from the unseen site."""
    own, pool = workbench.training_cohort(seed), workbench.unseen_pool()
    parts = [(own, [251, 34, 42, 80]), (pool, [63, 8, 10, 20])]
    rows = [(folder, workbench.some_rows(folder, counts, seed)) for folder, counts in parts]
    return workbench.trained(workbench.subset(f"pooled-{seed}", *rows), seed)


def seconds_after_reading() -> float:
    clock, out = [], workbench.WORK / "adapt-timed"
    data = workbench.unseen_pool()
    adapt(
        workbench.model(), data, out, overwrite=True, progress=lambda *_: clock.append(time.time())
    )
    return time.time() - clock[-1]


def on_another_camera(camera, models: list, own) -> None:
    unseen = workbench.unseen_cohort(camera)
    as_it_is = [workbench.results(model, unseen) for model in models]
    level = [frame.query("label == 0").sbr_striatum_left.mean() for frame in (as_it_is[0], own)]
    show(f"site {camera.site}, with {level[0] / level[1]:.0%} of their binding", as_it_is)
    for count in (10, 20):
        adapted = [workbench.adapted(models[seed], normals(camera, count, seed)) for seed in SEEDS]
        show(f"adapted on {count} normals", [workbench.results(one, unseen) for one in adapted])


def main() -> None:
    test, unseen = workbench.test_cohort(), workbench.unseen_cohort()
    models = list(map(workbench.model, SEEDS))
    own = [workbench.results(model, test) for model in models]
    show("own cameras", own)
    show("own cameras, site not given", [workbench.results(m, test, sites=False) for m in models])
    for camera in (workbench.SCATTERING_SITE, workbench.UNSEEN_SITE):
        on_another_camera(camera, models, own[0])
    print(f"adapt, after reading 144 scans: {seconds_after_reading():.1f} s")
    for folder in (test, unseen):
        frames = [workbench.results(pooled(seed), folder) for seed in SEEDS]
        for site in sorted(set(frames[0].true_site)):
            show(f"pooled, site {site}", [frame[frame.true_site == site] for frame in frames])


if __name__ == "__main__":
    main()
