"""The manual's examples run as they are written, with fewer steps where they train."""

import re
import shlex
from itertools import pairwise
from pathlib import Path

import pytest
import typer

import analepsis as api
from analepsis.cli import app
from rl.config import configure, flatten
from rl.recipes import parse_overrides

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES += [ROOT / "experiments" / "README.md", ROOT / "benchmarks" / "README.md"]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    found = (re.match(r"(?:\.venv/bin/)?analepsis (.*)", line) for line in lines)
    return [shlex.split(match[1], comments=True) for match in found if match]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_each_command_has_the_flags_and_keys_that_a_page_gives_it(page):
    known, keys = typer.main.get_command(app).commands, dict(flatten(configure().as_dict()))
    for name, *words in commands(page):
        flags = {flag for each in known[name].params for flag in each.opts + each.secondary_opts}
        assert {word for word in words if word.startswith("--")} <= flags, (name, words)
        if name in ("train", "pretrain", "graphplan"):
            values = {after for flag, after in pairwise(words) if flag == "--columns"}
            settings = parse_overrides(word for word in words if "=" in word and word not in values)
            assert settings.keys() <= keys.keys(), words


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_each_link_leads_to_a_page_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", "docs/generating.md"])
def test_the_python_examples_run(page, quick, tmp_path, monkeypatch, stories):
    monkeypatch.chdir(tmp_path)
    Path("stories.csv").write_text(
        "story\n" + "".join(f"{s.text.replace(chr(34), '')}\n" for s in stories[:20])
    )
    train = api.train
    monkeypatch.setattr(api, "train", lambda **given: train(**given | quick), raising=False)
    names = {}
    for code in blocks(ROOT / page, "python"):
        exec(code, names)
    assert names["story"].text
