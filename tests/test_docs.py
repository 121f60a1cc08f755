import re
from pathlib import Path

import pytest

from docs.generate.__main__ import REFERENCE_DIRECTORY, render_pages

REPOSITORY_ROOT = Path(__file__).parents[1]
PAGE_PATHS = [REPOSITORY_ROOT / "README.md", *sorted((REPOSITORY_ROOT / "docs").rglob("*.md"))]


@pytest.mark.django_db
def test_generated_pages_are_up_to_date():
    assert {path: path.read_text(encoding="utf-8") for path in REFERENCE_DIRECTORY.glob("*.md")} == render_pages()


@pytest.mark.parametrize("page", PAGE_PATHS, ids=lambda page: str(page.relative_to(REPOSITORY_ROOT)))
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_readme_links_to_every_page():
    readme = PAGE_PATHS[0].read_text(encoding="utf-8")
    assert [page for page in PAGE_PATHS[1:] if f"({page.relative_to(REPOSITORY_ROOT)})" not in readme] == []
