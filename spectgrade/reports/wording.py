"""Sentences that the terminal, the figures and the pages share."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spectgrade.model.norms import Norms
RESEARCH_USE = "For research use only. Not a medical device."
SIMULATED_MODEL = (
    "The model was trained on simulated scans, so its grades are not clinically valid."
)
SIMULATED_SCANS = "The scans are simulated, so these figures say little about clinical accuracy."

GRADE_LIMITS = (
    "The grade describes a pattern of uptake. It is not a diagnosis, and does not tell causes "
    "apart or stage them. An infarct in the striatum reads as loss."
)
RATIO_LIMITS = (
    "Ratios depend on the camera and its corrections: compare them with your own normals. An "
    "infarct in the striatum reads as loss."
)

TABLE_KEY = (
    "Share: the ratio as a percentage of Normal, the mean of this camera's normals of the same "
    "age. Asym.: the sides' difference as a percentage of their mean."
)

ABNORMAL = {
    "sensitivity": ("Sensitivity", "The share of abnormal scans that are graded abnormal."),
    "specificity": ("Specificity", "The share of normal scans that are graded normal."),
    "ppv": ("PPV", "How often an abnormal grade is right, at this prevalence."),
    "npv": ("NPV", "How often a normal grade is right, at this prevalence."),
    "lr_positive": (
        "Likelihood ratio +",
        "An abnormal grade multiplies the odds of abnormal by this.",
    ),
    "lr_negative": ("Likelihood ratio −", "A normal grade multiplies them by this."),
    "auc": ("AUC", "How often an abnormal scan gets a higher probability than a normal one."),
}
COMPARED = {
    "auc_abnormal": "AUC, abnormal",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "amae": "AMAE",
    "kappa_quadratic": "quadratic kappa",
}

HEADLINES = {
    "amae": ("AMAE", "How many grades off a scan is, with every grade weighted equally."),
    "mmae": ("MMAE", "How many grades off a scan is, in the grade that does worst."),
    "mae": ("MAE", "How many grades off a scan is, over all scans."),
    "accuracy": ("Accuracy", "The share of scans given exactly the label's grade."),
    "kappa_quadratic": ("Quadratic kappa", "Agreement with the labels: 0 is chance, 1 is perfect."),
}
OTHER_METRICS = {
    "one_off_accuracy": ("Within one grade", "The share of scans at most one grade off."),
    "minimum_sensitivity": ("Minimum sensitivity", "The share found of the grade most missed."),
    "geometric_mean_sensitivity": ("Geometric-mean sensitivity", "Low if any grade is missed."),
    "kappa_linear": (
        "Linear kappa",
        "Agreement beyond chance, with errors weighted by their size.",
    ),
    "kendall_tau_b": ("Kendall's τb", "Whether pairs of scans are put in the labels' order."),
    "spearman": ("Spearman's ρ", "The correlation between the ranks of grades and labels."),
    "mean_cost": ("Mean cost", "The cost of a grade, on average; the MAE unless costs were given."),
    "rps": ("Ranked probability score", "The error of the probabilities: 0 is perfect."),
    "calibration_error": ("Calibration error", "How far p_abnormal is from the share abnormal."),
    "vus": ("Volume under the ROC surface", "How often one scan of each grade sorts correctly."),
}
RULES = {
    "amae": "The grade given is the one with the least expected error when every grade counts "
    "equally, so a rare grade needs less probability than a common one.",
    "most-probable": "The grade given is the most probable one.",
    "costs": "The grade given is the one with the least expected cost under the chosen costs.",
    "sensitivity": "A scan is graded abnormal from a probability that was chosen for its "
    "sensitivity, and may be well under a half.",
}


def percent(probability: float) -> str:
    """Word a probability, but never as 0% or 100%, which no calibration set can vouch for."""
    if probability > 0.99:
        return ">99%"
    return "<1%" if probability < 0.01 else f"{probability:.0%}"


def simulation_notices(metrics: Mapping[str, Any]) -> list[str]:
    applies = {
        SIMULATED_SCANS: metrics["simulated_scans"],
        SIMULATED_MODEL: any(
            one["trained_on"] == "simulated" for one in metrics["graders"].values()
        ),
    }
    return [notice for notice, shown in applies.items() if shown]


def what_was_scored(metrics: Mapping[str, Any]) -> str:
    kind = "simulated scans" if metrics["simulated_scans"] else "scans"
    how = ", each graded by a network that never saw it" if metrics["out_of_fold"] else ""
    return f"{metrics['n_scored']} {kind} of {metrics['n_patients']} patients{how}"


def unknown_patients(metrics: Mapping[str, Any]) -> str:
    if not (unknown := metrics["n_without_patient"]):
        return ""
    return (
        f"Nothing identifies the patient of {unknown} scans, so each of those counts as a patient. "
        "If some are one person's, the intervals are too narrow"
        f"{' and the results flatter the model' if metrics['out_of_fold'] else ''}."
    )


def abnormal_heading(metrics: Mapping[str, Any]) -> str:
    prevalence = 100 * metrics["abnormal"]["prevalence"]
    return f"Abnormal against {metrics['scale'][0]}, at a prevalence of {prevalence:.3g}%"


def verdict(row: Mapping[str, Any]) -> str:
    better = {"first is better": row["first"], "second is better": row["second"]}
    return f"{better[row['verdict']]} is better" if row["verdict"] in better else row["verdict"]


def difference(value: float, low: float | None, high: float | None) -> str:
    return f"{value:+z.3f}" + ("" if low is None else f" ({low:+z.3f} to {high:+z.3f})")


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"


def mix_notice(metrics: Mapping[str, Any]) -> str:
    if not metrics["mix_differs"]:
        return ""
    mixes = (
        [count / metrics["n_scored"] for count in metrics["n_per_class"]],
        metrics["training_mix"],
    )
    test, training = ("/".join(f"{100 * share:.0f}" for share in mix) for mix in mixes)
    return (
        f"The mix of grades here ({test}%) differs from the training mix ({training}%) that the "
        f"probabilities assume. Their calibration error is {metrics['calibration_error']:.3f} as "
        f"they are, and {metrics['calibration_error_corrected']:.3f} corrected for the mix."
    )


def reader_agreement(agreement: Mapping[str, Any]) -> str:
    low, high = agreement["intervals"]["difference"]
    reading = "within noise" if low <= 0 <= high else "beyond noise"
    return (
        f"Quadratic kappa with the readers is {agreement['kappa_with_readers']:.2f}, and theirs "
        f"with each other {agreement['kappa_among_readers']:.2f}. The difference, "
        f"{difference(agreement['difference'], low, high)}, is {reading}."
    )


def with_interval(value: float | None, limits: Any, digits: int = 2) -> str:
    if value is None:
        return "undefined"
    interval = "" if limits is None else f" ({limits[0]:.{digits}f}–{limits[1]:.{digits}f})"
    return f"{value:.{digits}f}{interval}"


_ADAPTATION_ROWS = {
    "abnormals_found": ("Sensitivity for abnormal", "{:.0%}"),
    "normals_called_normal": ("Specificity", "{:.0%}"),
    "amae": ("AMAE", "{:.2f}"),
    "coverage": ("Label inside the interval", "{:.0%}"),
    "review": ("Sent to review", "{:.0%}"),
}


def before_and_after(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[tuple[str, ...]]:
    return [
        (name, *("–" if one[key] is None else form.format(one[key]) for one in (before, after)))
        for key, (name, form) in _ADAPTATION_ROWS.items()
        if after[key] is not None
    ]


def what_was_fitted(fitted: Sequence[str]) -> str:
    """Put the stored names of a profile's parts into today's words."""
    words = {"level": "gain", "familiar ranges": "training range"}
    return ", ".join(words.get(name, name) for name in fitted)


def what_norms_rest_on(norms: "Norms") -> str:
    if not norms.any_age:
        return f"none, from only {norms.patients} normals"
    ages = "aged {:.0f} to {:.0f}".format(*norms.ages) if norms.ages else "not adjusted for age"
    return f"from {norms.patients} normals, {ages}"
