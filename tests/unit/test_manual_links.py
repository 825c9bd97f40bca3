"""Every page and heading that the manual, a message or a module's reference points at exists."""

import re

import pytest

from tests.support.ansible import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCES = [
    path
    for part in ("plugins", "roles", "playbooks", "hookd", "docs/examples")
    for path in (ROOT / part).rglob("*")
    if path.suffix in (".py", ".yml", ".j2", ".js")
]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def exists(path, anchor):
    if not anchor or not path.exists():
        return path.exists()
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return anchor in {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}


def links(page):
    found = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page))
    return [(page.parent / target if target else page, anchor) for target, anchor in found]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page(page):
    assert [link for link in links(page) if not exists(*link)] == []


def test_the_pages_that_the_code_names():
    pattern = re.compile(r"(docs/[\w/-]+\.(?:md|yml))(?:#([\w-]+))?")
    named = {found for source in SOURCES for found in pattern.findall(source.read_text(encoding="utf-8"))}
    assert ("docs/rabbitmq.md", "rights") in named
    assert [(target, anchor) for target, anchor in named if not exists(ROOT / target, anchor)] == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) - {path for path, anchor in links(PAGES[0])} == set()


def test_the_page_on_redis_has_the_versions_of_the_table_of_stores():
    table = prose(ROOT / "docs/guarantees.md").partition("| **[Redis]")[2].partition("| **[Job tables]")[0]
    sentences = prose(ROOT / "docs/redis.md").partition("## Connect")[0]
    version = re.compile(r"\b\d+(?:\.\d+)?\b")
    assert set(version.findall(sentences)) == set(version.findall(table)) > {"6.4"}
