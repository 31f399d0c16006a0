"""The manual builds, and its examples run."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import riskmdp as rm
from riskmdp.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# Python blocks run in order; a csv block with a title is written to that file; a console block's riskmdp commands run.
BLOCK = re.compile(r'^```(python|console|csv)(?: title="([^"]*)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda page: page.stem
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        language, title, code = block.groups()
        if language == "python":  # padded, so that a traceback gives the page's own line
            exec(compile("\n" * text.count("\n", 0, block.start(3)) + code, page, "exec"), names)
        elif language == "csv" and title:
            Path(title).write_text(code, "utf-8")
        for command in re.findall(r"^\$ riskmdp (.*)", code.replace("\\\n", " "), re.MULTILINE):
            assert main(shlex.split(command, comments=True)) == 0, command
    plt.close("all")


def test_the_site_builds_with_no_broken_link(tmp_path):
    for folder in ("docs", "src"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "mkdocs.yml", tmp_path)
    command = [sys.executable, "-m", "zensical", "build", "--strict"]
    built = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert built.returncode == 0, built.stdout + built.stderr
    assert "worst share" in (tmp_path / "site" / "api.html").read_text("utf-8")
    assert not list((tmp_path / "site").rglob("*.py"))


def test_the_menu_lists_every_page():
    listed = re.findall(r": (\S+\.md)$", (ROOT / "mkdocs.yml").read_text("utf-8"), re.MULTILINE)
    assert {ROOT / "docs" / name for name in listed} == set(PAGES[1:])


def test_the_api_page_has_every_public_name():
    listed = set(re.findall(r"^::: riskmdp\.(\w+)", (ROOT / "docs" / "api.md").read_text("utf-8"), re.MULTILINE))
    assert set(rm.__all__) <= listed
