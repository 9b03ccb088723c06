import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import jaccard_score, roc_auc_score
from sklearn.preprocessing import StandardScaler

from napari_ultra.mil import BagSet, StableSVM, StudySettings, TunedSVM, finish, run_study
from napari_ultra.mil.sample import planted_bags


@pytest.mark.parametrize("features", [5, 60], ids=["as they are", "projected"])
def test_one_cost_gives_scikit_learns_weighted_ridge(features):
    bags, labels, _ = planted_bags(9, 6, features, witnesses=3, shift=4)
    bags = [bag[: 3 + index % 3] for index, bag in enumerate(bags)]
    sizes, new = (
        np.array([len(bag) for bag in bags]),
        planted_bags(1, 30, features, 9, 4, seed=1)[0],
    )
    scaler = StandardScaler().fit(np.concatenate(bags))
    values = scaler.transform(np.concatenate(bags))
    shares = (1 / (2 * np.where(labels, 5, 4) * sizes)).repeat(sizes)
    variance = np.cov(values.T, aweights=shares, bias=True).trace()
    ridge = Ridge(variance / 7).fit(values, labels.repeat(sizes), shares)
    ours = StableSVM(costs=(7,)).fit(bags, labels).scores(new).instances
    assert np.corrcoef(ours, ridge.predict(scaler.transform(new[0])))[0, 1] > 0.9999


def test_the_kernel_is_the_one_that_the_bags_need():
    def rings(seed):
        bags, labels, _ = planted_bags(24, 10, 4, witnesses=0, shift=0, seed=seed)
        return [bag * (2.5 if y else 1) for bag, y in zip(bags, labels, strict=True)], labels

    tuned, (bags, labels) = TunedSVM().fit(*rings(0)), rings(1)
    assert tuned.kernel_ == "rbf"
    assert (tuned.predict(bags) == labels).mean() > 0.9


@pytest.mark.parametrize("kind", [TunedSVM, StableSVM])
@pytest.mark.parametrize("witnesses", [2, 30], ids=["focal", "diffuse"])
def test_planted_instances_are_marked(kind, witnesses):
    bags, labels, _ = planted_bags(40, 40, 4, witnesses, shift=7)
    new_bags, new_labels, truth = planted_bags(20, 40, 4, witnesses, shift=7, seed=1)
    scores = kind().fit(bags, labels).scores(new_bags)
    assert roc_auc_score(new_labels, scores.bags) > 0.95
    assert jaccard_score(np.concatenate(truth), scores.instances > 0) > 0.7


def test_the_stable_one_gives_up_closeness_for_agreement():
    bags, labels, _ = planted_bags(30, 10, 30, witnesses=8, shift=3)
    mixing = np.random.default_rng(0).standard_normal((30, 30)) / np.arange(1, 31)[:, None]
    bags = [bag @ mixing for bag in bags]
    strict, lax = (StableSVM(agreement).fit(bags, labels).C_ for agreement in (1, 0.1))
    assert (strict, lax) == pytest.approx((3, 30))


def test_tuning_finds_nothing_in_a_patients_own_look():
    rng = np.random.default_rng(0)
    looks = rng.standard_normal((60, 30)).repeat(2, axis=0)
    features = [look + 0.1 * rng.standard_normal((2, 30)) for look in looks]
    patients = np.arange(60).repeat(2)
    bags = BagSet.from_arrays(features, patients % 2, patients)
    study = finish(run_study(bags, StudySettings(("tunedSVM", "stableSVM"), refits=2)))
    assert study.summary["auc"].max() < 0.68
