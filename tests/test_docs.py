"""The code in the documentation runs: each page from top to bottom, in a folder of its own.

``python`` blocks share one namespace, and those with ``>>>`` prompts are doctests. A comment on
the line above a block changes what is done with it:

    <!-- file: NAME -->     the block is written to that file
    <!-- run -->            each line is a ``satheory`` command that must end with status 0
    <!-- not run: WHY -->   the block is skipped
"""

import doctest
import re
import shlex
import textwrap
from pathlib import Path

import pytest

from satheory.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^(?: *<!-- ([^\n]*) -->\n)? *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def run_python(source, namespace, page):
    if not source.startswith(">>>"):
        exec(compile(source, page.name, "exec"), namespace)
        return
    test = doctest.DocTestParser().get_doctest(source, namespace, page.name, page.name, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(test, clear_globs=False).failed == 0
    namespace.update(test.globs)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_runs(page, tmp_path, monkeypatch):
    from matplotlib import pyplot

    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "docs"}
    for comment, language, block in BLOCK.findall(page.read_text("utf-8")):
        source = textwrap.dedent(block)
        if comment.startswith("file: "):
            Path(comment.removeprefix("file: ")).write_text(source, encoding="utf-8")
        elif comment == "run":
            for line in source.splitlines():
                assert main(shlex.split(line, comments=True)[1:]) == 0, line
        elif language == "python" and not comment.startswith("not run"):
            run_python(source, namespace, page)
    pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text("utf-8")))
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
