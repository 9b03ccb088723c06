"""How well scores agree with labels, with 95% bootstrap intervals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from napari_ultra.ultra import metrics
from napari_ultra.ultra.labels import Label

METRICS: dict[str, metrics.Metric] = {
    "icc": metrics.icc,
    "icc_consistency": metrics.icc_consistency,
    "kappa": metrics.kappa,
    "mse": metrics.mse,
    "pk": metrics.pk,
    "bias": metrics.bias,
}
_DROPPED_SHARE = 0.2


@dataclass(frozen=True)
class Comparison:
    """Labels beside scores, each (n,). `interval` is (tc_low, tc_high), where scores have one."""

    labels: np.ndarray
    scores: np.ndarray
    patients: Sequence[str] | None = None
    interval: tuple[np.ndarray, np.ndarray] | None = None


def compare(labels: Sequence[Label], scores: Sequence[Label]) -> Comparison:
    """Rows of two tables, already in the same order."""
    intervals = np.array([score.interval for score in scores if score.interval])
    return Comparison(
        np.array([label.tc for label in labels]),
        np.array([score.tc for score in scores]),
        [label.patient for label in labels if label.patient] or None,
        (intervals[:, 0], intervals[:, 1]) if len(intervals) else None,
    )


def evaluate(comparison: Comparison) -> dict[str, object]:
    """Each metric and its `*_ci` pair, ready for JSON: None stands for undefined."""
    labels, scores = comparison.labels, comparison.scores
    units = comparison.patients or [str(row) for row in range(len(labels))]
    samples = metrics.resamples(units) if len(set(units)) > 1 else []
    report: dict[str, object] = {
        "images": len(labels),
        "patients": len(set(units)) if comparison.patients else None,
    }

    def add(name: str, measure: Callable[..., float], *columns: np.ndarray) -> None:
        value = measure(*columns)
        spread = np.array([measure(*(column[rows] for column in columns)) for rows in samples])
        spread = spread[np.isfinite(spread)]
        report[name] = float(value) if np.isfinite(value) else None
        report[f"{name}_ci"] = np.percentile(spread, [2.5, 97.5]).tolist() if len(spread) else None

    for name, metric in METRICS.items():
        add(name, metric, labels, scores)
    errors = np.abs(scores - labels)
    add("mae", np.mean, errors)
    if comparison.interval is not None:
        low, high = comparison.interval
        add("interval_coverage", np.mean, (low <= labels) & (labels <= high))
        add("interval_width", np.mean, high - low)
        add("mae_confident", confident_error, errors, high - low)
    return report


def confident_error(errors: np.ndarray, widths: np.ndarray) -> float:
    """The mean error once the fifth with the widest intervals is dropped."""
    kept = len(errors) - int(len(errors) * _DROPPED_SHARE)
    return float(errors[np.argsort(widths, kind="stable")[:kept]].mean())
