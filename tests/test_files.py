import os

import pytest

from napari_ultra.files import atomic_path


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing(tmp_path):
    target = tmp_path / "scores.csv"
    target.write_text("old")
    with pytest.raises(ZeroDivisionError), atomic_path(target) as draft:
        draft.write_text("half")
        raise ZeroDivisionError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_save_clears_only_its_own_abandoned_drafts(tmp_path):
    killed, running, other = (
        tmp_path / f".draft-{name}"
        for name in ("0123abcd-case [1].csv", "4567abcd-case [1].csv", "0123abcd-old-case [1].csv")
    )
    for draft in (killed, running, other):
        draft.touch()
    for draft in (killed, other):
        os.utime(draft, (0, 0))
    with atomic_path(tmp_path / "case [1].csv") as draft:
        draft.touch()
    assert set(tmp_path.iterdir()) == {running, other, tmp_path / "case [1].csv"}
