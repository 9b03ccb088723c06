import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_ultra.core.errors import UltraError
from napari_ultra.mil.sampling import draw_splits, draw_subsamples


@given(
    st.integers(0, 4),
    st.integers(0, 6),
    st.integers(0, 12),
    st.integers(1, 7),
    st.floats(0.05, 0.95),
)
def test_patients_stay_whole_and_both_classes_are_everywhere(mixed, ill, well, splits, fraction):
    ill, well = max(ill, 3 - mixed), max(well, 3 - mixed)
    pairs = [(True, False)] * mixed + [(True, True)] * ill + [(False, False)] * well
    labels, patients = np.ravel(pairs), np.arange(len(pairs)).repeat(2)
    drawn = draw_splits(labels, patients, splits, 4, fraction, seed=0)
    assert len(drawn) == splits
    for split in drawn:
        assert split.differing_pairs.any()
        for bags in (split.test, *split.subsamples):
            assert set(labels[bags]) == {True, False}
            assert len(bags) == 2 * len(set(patients[bags]))
        for bags in split.subsamples:
            assert not set(patients[bags]) & set(patients[split.test])
    if splits >= 3:
        assert set(np.concatenate([split.test for split in drawn])) == set(range(len(labels)))


def test_a_refit_sees_80_percent_of_the_training_bags():
    labels = np.arange(50) % 2 == 0
    for split in draw_splits(labels, np.arange(50), 5, 10, 0.8, seed=0):
        assert len(split.test) == 10
        assert {len(bags) for bags in split.subsamples} == {32}
        assert split.differing_pairs.sum() == 45


def test_subsamples_repeat_only_when_all_have_been_used():
    labels = np.array([True, True, False, False])
    picks = draw_subsamples(labels, np.arange(4), 10, 0.8, np.random.default_rng(0))
    assert len({tuple(bags) for bags in picks[:4]}) == 4


def test_many_bags_of_two_patients_are_too_few():
    with pytest.raises(UltraError, match=r"Too few patients.*at least 3"):
        draw_splits(np.arange(20) % 2 == 0, np.arange(20) // 10, 5, 10, 0.8, seed=0)
