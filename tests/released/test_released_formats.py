"""Files as each release wrote them. They are never rewritten: a later release must open them."""

from pathlib import Path

import numpy as np
import pytest

from napari_ultra import mil
from napari_ultra.case.assessment import assess
from napari_ultra.case.case_file import load_case
from napari_ultra.scoring import load_result

V1 = Path(__file__).with_name("v1")


def test_a_result():
    scores = load_result(V1 / "result")
    np.testing.assert_allclose(scores.tc, [[0.4, 0.1], [0, 0.3]])
    assert scores.distribution(1, 1).argmax() == 30
    assert scores.overall(scores.outlines).mean_tc == pytest.approx(0.2)


def test_a_case():
    assessment = assess(load_case(V1 / "example.ultracase"))
    assert assessment.source == "accepted"
    # The tile of 0.1 was corrected to 0.5.
    assert assessment.inputs.rcb == pytest.approx(1.4 * (0.3 * 0.9 * 270**0.5) ** 0.17 + 2**0.17)


def test_a_mil_study():
    study = mil.load_study(V1 / "example.ultramil")
    assert study.positiveness("miNM", bag=0).tolist() == [0, 0, 0, 0, 0, 0, 0, 3, 0, 3]
    assert study.summary.loc["miNM", "s"] == pytest.approx(0.98)
