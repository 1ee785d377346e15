"""A trained model on cameras alike, blurrier, scattering or both: as it is, and adapted."""

import workbench
from scoring import Scores, show

SEEDS = workbench.SEEDS


def normals(camera, count: int, seed: int):
    pool = workbench.unseen_pool(camera)
    rows = workbench.some_rows(pool, [count, 0, 0, 0], seed)
    return workbench.subset(f"normals-{camera.site}-{count}-{seed}", (pool, rows))


def on_another_camera(camera, models: list, own) -> None:
    unseen = workbench.unseen_cohort(camera)
    as_it_is = [workbench.results(model, unseen) for model in models]
    level = [frame.query("label == 0").sbr_striatum_left.mean() for frame in (as_it_is[0], own)]
    show(f"site {camera.site}, with {level[0] / level[1]:.0%} of their binding", as_it_is)
    models = [workbench.adapted(models[seed], normals(camera, 20, seed)) for seed in SEEDS]
    adapted = [workbench.results(one, unseen) for one in models]
    show("  adapted on 20 normals", adapted)
    before, after = (
        Scores([one.grade for one in frames], frames[0].label.to_numpy())
        for frames in (as_it_is, adapted)
    )
    print(f"  a change of {after.minus(before)}")


def main() -> None:
    test, models = workbench.test_cohort(), list(map(workbench.model, SEEDS))
    own = [workbench.results(model, test) for model in models]
    show("own cameras", own)
    show("own cameras, site not given", [workbench.results(m, test, sites=False) for m in models])
    for camera in (
        workbench.ALIKE_SITE,
        workbench.BLURRY_SITE,
        workbench.SCATTERING_SITE,
        workbench.UNSEEN_SITE,
    ):
        on_another_camera(camera, models, own[0])


if __name__ == "__main__":
    main()
