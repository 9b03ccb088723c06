import json
import os
import subprocess
import sys

import numpy as np
import pytest

from napari_ultra.slides import write_slide

PINK = np.full((300, 1200, 3), (220, 150, 190), np.uint8)


@pytest.mark.parametrize(("stated", "reported"), [(0.25, 0.25), (None, None), (353, None)])
def test_json(command, tmp_path, stated, reported):
    outcome = command("info", write_slide(tmp_path / "a.tif", PINK, stated), "--json")
    facts = json.loads(outcome.stdout)
    assert outcome.status == 0
    assert (facts["width_px"], facts["height_px"], facts["levels"]) == (1200, 300, 2)
    assert (facts["um_per_px"], facts["scorable"]) == (reported, reported is not None)


def test_text_says_why_a_slide_cannot_be_scored(command, tmp_path):
    outcome = command("info", write_slide(tmp_path / "a.tif", PINK, 8))
    assert "1200 x 300 px" in outcome.stdout
    assert "8 µm" in outcome.stdout
    assert "too coarse" in outcome.stdout


def test_an_empty_file(command, tmp_path):
    (tmp_path / "a.svs").touch()
    outcome = command("info", tmp_path / "a.svs", "--json")
    assert (outcome.status, outcome.stdout) == (1, "")
    assert "a.svs: the file is empty" in outcome.stderr


def test_a_name_outside_the_terminals_code_page_is_printed(tmp_path):
    path = write_slide(tmp_path / "乳腺.tif", np.full((64, 64, 3), 200, np.uint8), 0.5)
    printed = subprocess.check_output(
        [sys.executable, "-m", "napari_ultra", "info", path],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
    )
    assert "0.5 µm" in printed.decode("cp1252")
