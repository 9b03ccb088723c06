import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from napari_ultra.ultra import metrics
from napari_ultra.validation.agreement import Pair, agreement
from napari_ultra.validation.sample import BAND_EDGES
from napari_ultra.validation.sampling import draw


def laboratory(random, patients=12):
    """Slides of very different sizes, whose tiles are mostly low."""
    patient = np.repeat(range(patients), random.integers(100, 2000, patients))
    tc = 0.6 * random.beta(0.3, random.uniform(1, 6, patients)[patient])
    return patient, tc


def by_patient(values, patient):
    return np.mean(np.bincount(patient, values) / np.bincount(patient))


def test_weighted_measures_against_other_libraries_and_every_pair():
    random = np.random.default_rng(0)
    labels, weights = random.random(300).round(1), random.integers(1, 6, 300)
    scores = (labels + random.normal(0.05, 0.15, 300)).clip(0, 1).round(2)
    bins = [np.digitize(each, metrics.KAPPA_EDGES, right=True) for each in (labels, scores)]
    expected = cohen_kappa_score(*bins, sample_weight=weights)
    assert metrics.kappa(labels, scores, weights) == pytest.approx(expected)
    pairs = np.outer(weights, weights) * (labels[:, None] > labels)
    expected = np.average((np.sign(scores[:, None] - scores) + 1) / 2, weights=pairs)
    assert metrics.pk(labels, scores, weights) == pytest.approx(expected)
    # The unweighted ICC is checked against pingouin.
    repeated = labels.repeat(weights), scores.repeat(weights)
    assert metrics.icc(labels, scores, weights) == pytest.approx(metrics.icc(*repeated), abs=5e-4)
    assert metrics.icc(labels, scores, np.full(300, 7)) == pytest.approx(
        metrics.icc(labels, scores)
    )


def test_with_a_tile_for_each_patient_the_intervals_are_the_textbooks():
    values, others = np.random.default_rng(1).random((2, 9))
    found = agreement(Pair("a", "b", values, others, np.ones(9), np.arange(9), np.ones(9, bool)))
    expected = stats.ttest_rel(values, others).confidence_interval()
    assert found["bias"].interval == pytest.approx(expected)
    assert found["coverage"].interval == pytest.approx(stats.binomtest(9, 9).proportion_ci())
    alone = agreement(Pair("a", "b", values, others, np.ones(9), np.zeros(9), values > 0.5))
    assert all(each.value is not None and each.interval is None for each in alone.values())


def test_one_patient_with_most_of_the_error_widens_the_unflattering_ends():
    values = np.tile(np.linspace(0.2, 0.8, 4), 12)
    patients, sizes = np.arange(48) // 4, np.append(np.linspace(0.02, 0.04, 11), 0.12)
    others = values + sizes[patients] * np.tile([1, -1, -1, 1], 12)
    found = agreement(Pair("a", "b", values, others, np.ones(48), patients))
    for name, scale in (("sd", np.log), ("icc", lambda icc: -np.arctanh(icc))):
        better, worse = sorted(scale(found[name].interval) - scale(found[name].value))
        assert worse > -2 * better > 0


def test_the_sample_reaches_every_band_and_patient_and_weighs_them_back():
    patient, tc = laboratory(np.random.default_rng(2))
    drawn, _ = draw(patient, tc, 200, 0)
    assert len(set(drawn)) == 200 and np.bincount(patient[drawn]).min() >= 8
    found, present = (np.bincount(np.digitize(each, BAND_EDGES)) for each in (tc[drawn], tc))
    assert (found >= np.minimum(present, 200 // 2 // 6)).all()
    means = [
        np.average(tc[drawn], weights=weights)
        for drawn, weights in (draw(patient, tc, 200, seed) for seed in range(20))
    ]
    assert np.mean(means) == pytest.approx(by_patient(tc, patient), rel=0.02)
    assert tc[drawn].mean() > 1.5 * by_patient(tc, patient)
    assert draw(np.array([0, 0, 1]), np.zeros(3), 5, 0)[1].tolist() == [0.5, 0.5, 1]


def test_the_intervals_hold_a_readers_bias_and_noise_nineteen_times_in_twenty():
    """The reader's error grows with the score and differs between patients."""

    def reader(random, patient, tc):
        own = random.normal(0, 0.02, patient.max() + 1)[patient]
        return tc + 0.1 + 0.3 * tc + own + random.normal(0, 0.03, len(tc))

    random, held = np.random.default_rng(3), []
    patient, tc = laboratory(random, 500)
    errors = tc - reader(random, patient, tc)
    bias = by_patient(errors, patient)
    truth = {"bias": bias, "sd": by_patient((errors - bias) ** 2, patient) ** 0.5}
    for seed in range(60):
        patient, tc = laboratory(random, 8)
        drawn, weights = draw(patient, tc, 120, seed)
        values = tc[drawn], reader(random, patient, tc)[drawn]
        found = agreement(Pair("a", "b", *values, weights, patient[drawn]))
        held.append([found[n].interval[0] <= truth[n] <= found[n].interval[1] for n in truth])
    assert np.mean(held, axis=0).min() >= 0.88
