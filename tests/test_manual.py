"""The manual's examples run, and its commands and links exist."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    pattern = re.compile(rf"^```(?:{language})\n(.*?)^```", re.DOTALL | re.MULTILINE)
    return [code for page in PAGES for code in pattern.findall(page.read_text(encoding="utf-8"))]


COMMANDS = [
    shlex.split(line, comments=True)[1:]
    for block in blocks("sh|text")
    for line in block.replace("\\\n", " ").splitlines()
    if re.match(r"napari-ultra \w", line)
]


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "sample_data", tmp_path / "sample_data")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("code", blocks("python"), ids=lambda code: code.split()[-1][:20])
def test_a_python_example_runs(code, checkout, capsys):
    exec(code, {"__name__": "example"})
    assert re.search(r"\d", capsys.readouterr().out)


@pytest.mark.parametrize("words", COMMANDS, ids=lambda words: words[0])
def test_a_command_runs_or_lacks_only_the_readers_own_files(words, checkout, command):
    if words[0] == "demo" or "--scheduler" in words:
        # These would wait for a person or a cluster; their own tests run them.
        usage = command(words[0], "--help")
        assert usage.status == 0
        assert all(word in usage.stdout for word in words if word.startswith("--"))
        return
    outcome = command(*words)
    if words[0] == "rcb" or any(word.startswith("sample_data") for word in words):
        assert outcome.status == 0, outcome.stderr
    else:
        # A mistyped option would exit 2.
        assert outcome.status == 1
        assert any(Path(word).name in outcome.stderr for word in words[1:])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w ]", "", h).lower().replace(" ", "-") for h in headings]
