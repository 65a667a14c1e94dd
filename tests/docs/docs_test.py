"""The manual's code is real, and its links lead somewhere.

A C++ block is a whole program, which must run, or an excerpt under a line
<!-- from PATH -->, which must stand in that file. A comment of three dots is a gap in an excerpt.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:<!-- from (\S+) -->\n)?^```(\w*)\n(.*?)^```$", re.M | re.S)


def blocks(wanted):
    return [
        pytest.param(source, code, id=f"{page.name}-{number}")
        for page in PAGES
        for number, (source, language, code) in enumerate(BLOCK.findall(page.read_text()), 1)
        if wanted(source, language)
    ]


def squeezed(code):
    return "\n".join(line.strip() for line in code.splitlines() if line.strip())


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    subprocess.run([ROOT / "tools/install.sh", folder], check=True)
    return folder


@pytest.mark.parametrize(("_", "code"), blocks(lambda source, kind: kind == "cpp" and not source))
def test_a_program_runs(_, code, prefix, tmp_path):
    (tmp_path / "main.cc").write_text(code)
    flags = ["-std=c++20", "-Wall", "-Werror", f"-I{prefix}/include", f"-L{prefix}/lib", "-ltbuf"]
    subprocess.run(["g++", "main.cc", *flags, f"-Wl,-rpath,{prefix}/lib"], cwd=tmp_path, check=True)
    subprocess.run(["./a.out"], cwd=tmp_path, env=os.environ | {"TBUF_DEVICE": "sim"}, check=True)


@pytest.mark.parametrize(("source", "code"), blocks(lambda source, _: source))
def test_an_excerpt_stands_in_its_file(source, code):
    rest = squeezed((ROOT / source).read_text())
    for part in map(squeezed, re.split(r"^\s*(?://|#) \.\.\.$", code, flags=re.M)):
        assert part in rest
        rest = rest[rest.index(part) + len(part) :]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text()))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([^)#]+)", PAGES[0].read_text()))
    assert listed >= {page.name for page in PAGES[1:]}
