"""The code of the README and the manual runs without a warning, and gives the output shown."""

from pathlib import Path

import pytest

from examples.guides import BLOCK, DATA_FILE, OUTPUT, agree, with_output

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text(encoding="utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_shows_its_real_output(page, request):
    shown = page.read_text(encoding="utf-8")
    if DATA_FILE.search(shown):
        request.getfixturevalue("data_folder")
    real = with_output(shown)
    if page.name == "README.md" and OUTPUT not in shown:  # it may leave its output to the guides
        return
    for old, new in zip(BLOCK.finditer(shown), BLOCK.finditer(real), strict=True):
        if not agree(old[0], new[0]):
            assert old[0] == new[0], f"run: python -m examples.guides {page.relative_to(ROOT)}"


@pytest.mark.parametrize(
    ("real", "agrees"),
    [
        ("ses   0.13 -1,204.\ndtype: str", True),
        ("ses 0.15 -1,200.\ndtype: object", False),
        ("ses 0.12 1,200.\ndtype: object", False),
        ("sex 0.12 -1,200.\ndtype: object", False),
        ("ses 0.12\ndtype: object", False),
    ],
)
def test_output_may_differ_in_last_digits_only(real, agrees):
    assert agree("ses 0.12 -1,200.\ndtype: object", real) == agrees
