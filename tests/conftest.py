import os
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from napari_ultra.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
SLOW_FOLDERS = ("scoring", "ultra", "gui")


def pytest_collection_modifyitems(items):
    """Slow files first, so that no process is left with one at the end while the other waits."""
    items.sort(key=lambda item: not set(SLOW_FOLDERS) & set(item.nodeid.split("/")))


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """None of the user's own. Tiles are scored only when a test asks, so that it can count them."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("AUTOSAVE", "CACHE", "SETTINGS"):
            patch.setenv(f"NAPARI_ULTRA_{name}", str(tmp_path_factory.mktemp(name.lower())))
        settings = Path(os.environ["NAPARI_ULTRA_SETTINGS"])
        (settings / "preferences.json").write_text('{"score_ahead": false}')
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of public slides and images, which is not part of the project."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("NAPARI_ULTRA_DATA", default))
    if not folder.is_dir():
        pytest.skip("no real data: set NAPARI_ULTRA_DATA")
    return folder


@pytest.fixture(scope="session")
def model():
    from napari_ultra import load_model

    return load_model()


@pytest.fixture(scope="module")
def network_once(tmp_path_factory):
    """Files that score the same tiles with the same model run its network on each only once."""
    from joblib import Memory

    from napari_ultra.model.runtime import Runtime

    folder, run = tmp_path_factory.getbasetemp(), Runtime.run
    memory = Memory(folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder, verbose=0)

    @memory.cache(ignore=["work"])
    def remembered(key, work):
        return work()

    def run_once(runtime, tiles, gate=None):
        key = runtime.model.fingerprint, runtime.name, gate is None, tiles
        return remembered(key, lambda: run(runtime, tiles, gate))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Runtime, "run", run_once)
        yield


@pytest.fixture
def in_this_process(monkeypatch):
    """Keeps `score` out of its child process, which is slow to start and sees no monkeypatch."""
    child = SimpleNamespace(run=lambda work, *arguments: work(*arguments), close=lambda: None)
    for module in ("cli.score", "scoring.cohort.run"):
        monkeypatch.setattr(f"napari_ultra.{module}.Child", lambda _: child)


@pytest.fixture(scope="session")
def tiles():
    from tests.networks import TILES

    return TILES


@pytest.fixture(scope="session")
def small_model(tmp_path_factory):
    from napari_ultra.model.folder import save_model
    from tests.networks import random_model

    return save_model(random_model(), tmp_path_factory.mktemp("models") / "small")


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str


@pytest.fixture
def command(capsys):
    """Run `napari-ultra` in this process. A traceback fails the test."""

    def run(*words):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(word) for word in words])
        stdout, stderr = capsys.readouterr()
        if isinstance(stop.value.code, str):
            return Outcome(1, stdout, stderr + stop.value.code)
        return Outcome(stop.value.code or 0, stdout, stderr)

    return run
