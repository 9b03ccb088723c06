"""The two questions and the teaching, on made-up features whose right answers are known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF

from napari_ultra import UltraError, load_model
from napari_ultra.model import carcinoma
from napari_ultra.model.features import GENERAL_WIDTH, feature_rows
from napari_ultra.progress import finish
from napari_ultra.ultra.adapt import adapt_model

LOOKS = np.random.default_rng(0).normal(size=(4, GENERAL_WIDTH))
LABORATORY, BENIGN, TUMOUR, STROMA = LOOKS


@pytest.fixture(scope="module")
def unsure(model):
    """The shipped heads, with a prior that is the segmenter's guess alone, and no flaws."""
    weights = {name: v for name, v in model.weights.items() if not name.startswith("backbone.")}
    weights |= {name: 0 * weights[name] for name in ("familiar.whitening", "carcinoma.prior.bias")}
    weights |= {
        "carcinoma.crowding": np.zeros(1, np.float32),
        "carcinoma.mean": np.full(GENERAL_WIDTH, 8, np.float32),
        "carcinoma.deviation": np.ones(GENERAL_WIDTH, np.float32),
        "carcinoma.prior.weight": np.eye(GENERAL_WIDTH + 1, dtype=np.float32)[-1:],
    }
    return replace(model, weights=weights, graphs={})


def rows(look, count, area=0.4, guess=1.0, seed=1, likely=None):
    """Tiles of one laboratory that have `look` in common."""
    noise = np.random.default_rng(seed).normal(size=(count, GENERAL_WIDTH))
    points = 0.6 * LABORATORY + 0.5 * look + 0.4 * noise
    general = (8 + points) ** 2
    areas = [*(area * np.array([0.5, 0.75, 1, 1.25, 1.5])).clip(max=1)]
    branch = [*areas, area if likely is None else likely, guess]
    return feature_rows(general, np.tile(branch, (count, 3, 1)))


def test_tc_is_the_epithelium_or_none_of_it_and_in_doubt_the_interval_spans_both(unsure):
    benign, doubtful, tumour = (unsure.predict(rows(TUMOUR, 1, guess=g)) for g in (-9, 0, 9))
    assert tumour.tc == tumour.findings.epithelium == pytest.approx(0.4, abs=0.05)
    assert 0.1 < tumour.tc_low < tumour.tc < tumour.tc_high
    assert (doubtful.tc_low, doubtful.tc_high) == (0, tumour.tc_high)
    assert benign.tc == benign.tc_high == 0


def test_much_epithelium_speaks_a_little_for_carcinoma_and_little_not_against_it(unsure):
    model = replace(unsure, weights=unsure.weights | {"carcinoma.crowding": np.array([10.0])})
    tiles = np.concatenate([rows(TUMOUR, 1, area, guess=-1) for area in (0.02, 0.3, 0.4, 0.9)])
    chances = model.predict(tiles).findings.carcinoma
    assert chances == pytest.approx(expit([-1, -1, -0.5, 0]), abs=0.002)


def test_without_epithelium_the_score_is_exactly_0(unsure):
    assert unsure.predict(rows(STROMA, 1, area=0.002, likely=0, guess=9)).tc == 0


def test_the_interval_holds_a_mask_that_disagrees_with_the_score(unsure):
    seen = unsure.predict(rows(TUMOUR, 1, area=0.2, likely=0.9, guess=9))
    assert seen.tc < 0.3 and seen.tc_high >= 0.899


def test_the_fit_is_scikit_learns_gaussian_process(unsure):
    taught = np.concatenate([rows(BENIGN, 8, guess=0), rows(TUMOUR, 8, guess=0, seed=2)])
    answers, others = np.arange(16) >= 8, rows((BENIGN + 2 * TUMOUR) / 3, 5, guess=0, seed=3)
    kernel = sum(
        variance * RBF(np.sqrt(reach * GENERAL_WIDTH / 2))
        for variance, reach in (
            (carcinoma._BROAD_VARIANCE, carcinoma._BROAD_REACH),
            (carcinoma._NEAR_VARIANCE, carcinoma._NEAR_REACH),
        )
    )
    points, new = (np.sqrt(own[:, :GENERAL_WIDTH].astype(float)) for own in (taught, others))
    reference = GaussianProcessClassifier(kernel, optimizer=None).fit(points, answers)
    expected = expit(reference.latent_mean_and_variance(new)[0])
    ours = unsure.taught(taught, answers).predict(others).findings.carcinoma
    np.testing.assert_allclose(ours, expected, atol=0.01)


def test_answers_clear_false_alarms_on_other_tiles_and_keep_the_tumour(unsure):
    answered = np.concatenate([rows(BENIGN, 15), rows(TUMOUR, 15, seed=2)])
    taught = unsure.taught(answered, np.arange(30) >= 15)
    benign, tumour = rows(BENIGN, 20, seed=3), rows(TUMOUR, 20, seed=4)
    assert unsure.predict(benign).tc.min() > 0.3 > 0.02 > taught.predict(benign).tc.max()
    assert (taught.predict(tumour).tc >= unsure.predict(tumour).tc).all()
    assert taught.backbone_fingerprint == unsure.backbone_fingerprint
    assert taught.fingerprint != unsure.fingerprint


@pytest.mark.parametrize("answer", [False, True])
def test_answers_about_stroma_do_not_narrow_a_tumours_interval(unsure, answer):
    taught = unsure.taught(rows(2 * STROMA, 12, guess=-2), np.full(12, answer))
    for guess in (-3, 1.5, 4):
        before, after = (one.predict(rows(TUMOUR, 5, guess=guess)) for one in (unsure, taught))
        assert (after.tc_low <= before.tc_low).all() and (after.tc_high >= before.tc_high).all()


def test_false_alarms_alone_do_not_blind_the_model(unsure):
    taught, tumour = (
        unsure.taught(rows(BENIGN, 30), np.zeros(30)),
        rows(TUMOUR, 20, guess=3, seed=2),
    )
    assert taught.predict(rows(BENIGN, 20, seed=3)).tc.mean() < 0.1
    assert taught.predict(tumour).tc.mean() > 0.85 * unsure.predict(tumour).tc.mean()


def test_a_new_answer_replaces_the_old_and_too_many_are_refused(unsure, monkeypatch):
    tile = rows(TUMOUR, 1)
    changed = unsure.taught(tile, [False]).taught(tile, [True])
    assert changed.fingerprint == unsure.taught(tile, [True]).fingerprint
    monkeypatch.setattr("napari_ultra.model.model.MOST_ANSWERS", 3)
    with pytest.raises(UltraError, match="3 answers at most"):
        changed.taught(rows(BENIGN, 3), np.zeros(3))


def test_labels_teach_the_kind_and_the_scale_and_are_kept_in_a_folder(unsure, tmp_path):
    features = np.concatenate([rows(BENIGN, 30), rows(TUMOUR, 30, seed=2)])
    labels = np.repeat([0, 0.55], 30)
    outcome = finish(adapt_model(unsure, features, labels, np.arange(60) % 3, tmp_path / "ours"))
    assert outcome.error_after < outcome.error_before / 3
    ours, tumour = load_model(tmp_path / "ours"), rows(TUMOUR, 5, seed=4)
    assert ours.predict(rows(BENIGN, 5, seed=3)).tc.max() < 0.02
    assert ours.predict(tumour).tc == pytest.approx(0.52, abs=0.03)
    assert (ours.predict(tumour).tc_high > unsure.predict(tumour).tc_high).all()
