"""`spectgrade demo`."""

from pathlib import Path
from typing import Any

from spectgrade.storage.files import StrPath
from spectgrade.storage.output import OutputFolder
from spectgrade.tasks import Progress, silent
from spectgrade.workflows.evaluate import evaluate
from spectgrade.workflows.grade import grade
from spectgrade.workflows.simulate import simulate
from spectgrade.workflows.train import train

_PARTS = ("training-scans", "model", "new-scans", "grades", "evaluation")
_TRAINING_SCANS = [64, 24, 24, 32]
_NEW_SCANS = [32, 16, 16, 16]


def demo(
    out: StrPath = "spectgrade-demo", *, overwrite: bool = False, progress: Progress = silent
) -> dict[str, Any]:
    """Simulate a small cohort, train on it, grade new simulated scans, and return their metrics."""
    folder = OutputFolder(Path(out), "demo", _PARTS, overwrite)
    folder.begin("demo")
    training, model, new, grades, evaluation = (folder.path / part for part in _PARTS)

    def pending(part: Path, command: str) -> bool:
        return not OutputFolder(part, command, ()).finished

    if pending(training, "simulate"):
        simulate(training, scans=_TRAINING_SCANS, seed=1, progress=progress)
    if pending(model, "train"):
        train(training, model, config="quick", progress=progress)
    if pending(new, "simulate"):
        simulate(new, scans=_NEW_SCANS, seed=2, progress=progress)
    if pending(grades, "grade"):
        grade(model, new, grades, reports=True, progress=progress)
    metrics = evaluate(grades / "grades.csv", new / "labels.csv", evaluation, overwrite=True)
    folder.finish()
    return metrics
