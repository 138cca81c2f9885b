"""Run the Python examples in the docs, and check the IR that the tutorial shows.

`python -m tests.test_docs` writes the IR that strop prints today into the tutorial.
"""

import pkgutil
import re
import runpy
import textwrap
from contextlib import chdir
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from strop.jit.stages import Stage
from tests.cpus import needs_v3

ROOT = Path(__file__).parents[1]
TUTORIAL = ROOT / "docs" / "tutorial.md"
PYTHON = re.compile(r"```python\n(.*?)```", re.DOTALL)
# A comment before a block of IR names the stage, and has a pattern for the part to show.
EXCERPT = re.compile(
    r"(?P<head><!-- (?P<stage>[\w-]+): (?P<pattern>.+) -->\n```\w+\n)(?s:.*?)(?=```)"
)


def read(page):
    return page.read_text(encoding="utf-8")


MANUAL = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
PAGES = [page for page in MANUAL if PYTHON.search(read(page)) and page != TUTORIAL]


def run_examples(page):
    """Run a page's examples as one program in an empty folder, and then the tests that it has."""
    with TemporaryDirectory() as folder, chdir(folder):
        script = Path(folder, "example.py")
        script.write_text("\n".join(PYTHON.findall(read(page))), encoding="utf-8")
        names = runpy.run_path(str(script))
        for name, value in names.items():
            if name.startswith("test_"):
                value()
        return names


def current_tutorial():
    """Return the page with the IR that its model gives now."""
    printed = cache(run_examples(TUTORIAL)["fast"].ir)

    def filled(block):
        found = re.search(f"(?m)^ *{block['pattern']}", printed(block["stage"]))
        assert found, f"nothing matches {block['head']}"
        lines = textwrap.dedent(found[0].expandtabs()).rstrip().splitlines()
        return block["head"] + "".join(f"{line.rstrip()}\n" for line in lines)

    return EXCERPT.sub(filled, read(TUTORIAL))


def loosely(page):
    """Drop the numbers of values and the names of registers from the kernels' code."""

    def masked(block):
        is_code = block["stage"] in (Stage.KERNELS, Stage.LLVM, Stage.ASM)
        return re.sub(r"%\w+|\.LBB\w+", "_", block[0]) if is_code else block[0]

    return EXCERPT.sub(masked, page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, own_registry):
    run_examples(page)


@needs_v3
def test_the_tutorial_shows_what_strop_prints():
    advice = "run `python -m tests.test_docs`, and check that the text still fits the IR"
    assert loosely(read(TUTORIAL)) == loosely(current_tutorial()), advice


def test_the_tutorial_lists_every_stage():
    assert re.findall(r"(?m)^\| `([\w-]+)` \|", read(TUTORIAL)) == list(Stage)


def test_the_paths_that_the_manual_names_exist():
    named = re.compile(r"`((?:strop|tests|conformance|fuzzing|benchmarks|examples)/[\w./]*)`")
    paths = {path for page in MANUAL for path in named.findall(read(page))}
    assert sorted(path for path in paths if not (ROOT / path).exists()) == []


def test_the_objects_that_pickles_name_are_in_their_documented_places():
    section = read(ROOT / "docs" / "format.md").partition("## Pickles")[2]
    names = re.findall(r"`(strop\.[\w.]+)`", section)
    assert names and all(callable(pkgutil.resolve_name(name)) for name in names)


if __name__ == "__main__":
    TUTORIAL.write_text(current_tutorial(), encoding="utf-8")
