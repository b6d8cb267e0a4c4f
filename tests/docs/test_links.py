"""Links, and the paths and modules that the pages name, lead somewhere."""

import re

import pytest

from tests.docs.pages import DOCS, FENCE, PAGES, ROOT


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    wrong = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            wrong.append(f"{path}#{anchor}")
    assert wrong == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in DOCS.rglob("*.md") if str(page.relative_to(ROOT)) not in readme] == []


SOURCE_FOLDERS = "bot|pipelines|engine|benchmarks|tools|tests|test_lists|docs|\\.ci"
# These are in a TensorRT-LLM checkout, not in this one.
FOREIGN_PATHS = {
    "tests/integration/defs",
    "tests/integration/test_lists/",
    "tests/unittest/",
}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_repository_path_exists(page):
    paths = re.findall(rf"`(?:python |pytest )?((?:{SOURCE_FOLDERS})/[\w./*-]*)`", prose(page))
    assert [path for path in paths if path not in FOREIGN_PATHS and not any(ROOT.glob(path))] == []


def test_every_module_that_a_page_runs_exists():
    run = re.compile(r" -m ((?:benchmarks|tools|tests|engine)\.[\w.]+)")
    modules = {ROOT / name.replace(".", "/") for page in PAGES for name in run.findall(page.read_text())}

    assert modules
    assert [m for m in modules if not (m.with_suffix(".py").exists() or (m / "__main__.py").exists())] == []
