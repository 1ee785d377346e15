"""An evaluation: the scores, and an account of what was and was not scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from spectgrade.cohort.findings import Finding
from spectgrade.cohort.joining import SYNTHETIC
from spectgrade.cohort.labels import Label
from spectgrade.evaluation.cases import Cases
from spectgrade.evaluation.metrics_file import Metrics
from spectgrade.evaluation.predictions import Prediction
from spectgrade.evaluation.scores import Scores, score, score_briefly
from spectgrade.scale import Scale
from spectgrade.storage.files import with_nulls


@dataclass(frozen=True)
class Evaluation:
    pairs: Sequence[tuple[Prediction, Label]]
    cases: Cases
    scores: Scores
    refused: Sequence[Finding]
    left_out: Sequence[Finding]
    """Scans without a label, labels without a scan, and synthetic rows."""
    out_of_fold: bool
    per_site: dict[str, Any]

    @classmethod
    def of(
        cls,
        pairs: Sequence[tuple[Prediction, Label]],
        scale: Scale,
        *,
        refused: Sequence[Finding],
        left_out: Sequence[Finding],
        costs: np.ndarray,
        seed: int,
        out_of_fold: bool = False,
    ) -> "Evaluation":
        cases = Cases.of(pairs, scale)
        rng, sites = np.random.default_rng(seed), np.array([label.site for _, label in pairs])
        scores = score(cases, costs, rng)
        per_site = {
            site or "not stated": score_briefly(cases.take(sites == site), rng)
            for site in np.unique(sites).tolist()
            if any(sites)
        }
        return cls(pairs, cases, scores, refused, left_out, out_of_fold, per_site)

    def metrics(self) -> Metrics:
        predictions, labels = zip(*self.pairs, strict=True)
        per_class = self.scores.confusion.sum(axis=1)
        synthetic = sum(finding.reason == SYNTHETIC for finding in self.left_out)
        sources = {prediction.trained_on for prediction in predictions}
        context = {
            "scale": self.cases.scale.names,
            "models": sorted({prediction.model for prediction in predictions} - {""}),
            "trained_on": "simulated" if "simulated" in sources else max(sources) or None,
            "simulated_scans": any(label.origin == "simulated" for label in labels),
            "out_of_fold": self.out_of_fold,
            "n_scored": len(self.pairs),
            "n_patients": len(np.unique(self.cases.patients)),
            "n_review": sum(prediction.review for prediction in predictions),
            "n_refused": len(self.refused),
            "n_unmatched": len(self.left_out) - synthetic,
            "n_synthetic": synthetic,
            "n_per_class": per_class,
            "absent_grades": np.flatnonzero(per_class == 0),
        }
        intervals = {
            name: _undefined_as_none(limits) for name, limits in self.scores.intervals.items()
        }
        details = {
            "confusion": self.scores.confusion,
            "intervals": intervals,
            "per_site": self.per_site,
        }
        return with_nulls(context | self.scores.metrics | details)


def _undefined_as_none(limits: np.ndarray) -> Any:
    if limits.ndim > 1:
        return [_undefined_as_none(pair) for pair in limits]
    return limits if np.isfinite(limits).all() else None
