from types import SimpleNamespace

import pytest
import torch

from napari_ultra.core.errors import UltraError
from napari_ultra.model import devices
from napari_ultra.scoring import load_runtime


@pytest.fixture
def machine(monkeypatch):
    """Gives the driver `cards` that torch, built for `cuda`, does not see."""

    def make(platform, cards, cuda):
        monkeypatch.setattr(devices, "sys", SimpleNamespace(platform=platform))
        monkeypatch.setattr(devices, "cuda_device_count", lambda: cards)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)

    return make


@pytest.mark.parametrize(
    ("platform", "cuda", "cause"),
    [
        ("win32", None, "without CUDA, like every torch for Windows"),
        ("linux", None, "without CUDA. To use"),
        ("linux", "13.0", "Update its driver"),
    ],
)
def test_a_card_that_goes_unused_is_explained(machine, small_model, caplog, platform, cuda, cause):
    machine(platform, 1, cuda)
    assert load_runtime(small_model, "cpu").name == "cpu int8"
    assert not caplog.text
    assert load_runtime(small_model).name == "cpu int8"
    assert cause in caplog.text
    with pytest.raises(UltraError, match=cause):
        load_runtime(small_model, "cuda")


def test_without_a_card_nothing_is_said(machine, caplog):
    machine("win32", 0, None)
    assert devices.choose_device() == "cpu"
    assert not caplog.text
