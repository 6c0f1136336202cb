"""The pages run and print what they say, and their links lead somewhere.

The scripts in docs/examples are run by the build of the site.
"""

import ast
import io
import re
import tokenize
from collections import defaultdict
from inspect import currentframe
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from sklearn import config_context

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NUMBER = re.compile(r"(?<![\w.])[-+]?\d+(?:\.\d*)?(?:e[-+]?\d+)?(?!\w)")
VERBATIM = re.compile(r"""[\[({'"]|(True|False|None)\b""")
ABOUT = 0.15  # how far a number that follows "about" may be off, as a share of it


def name_of(path):
    return path.name


def read(page):
    return page.read_text(encoding="utf-8")


def python_blocks(page):
    """Return a page's blocks, padded so that their line numbers are those of the page."""
    text = read(page)
    return [
        "\n" * text.count("\n", 0, block.start(2)) + block[2]
        for block in FENCE.finditer(text)
        if block[1] == "python"
    ]


def claims(block):
    """Map each line that starts a print to its comment, which may go on in the lines below."""
    tokens = tokenize.generate_tokens(io.StringIO(block).readline)
    comments = {t.start[0]: t.string[1:].strip() for t in tokens if t.type == tokenize.COMMENT}
    lines, found = block.splitlines(), {}
    for node in ast.walk(ast.parse(block)):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "print":
            last = node.end_lineno
            while last < len(lines) and lines[last].lstrip().startswith("#"):
                last += 1
            if said := [comments[k] for k in range(node.end_lineno, last + 1) if k in comments]:
                found[node.lineno] = "\n".join(said)
    return found


def agrees(comment, printed):
    """Tell whether a comment is true of what was printed.

    A list, array, dict, quote or truth value is the whole output; a remark may follow a colon or
    comma. In any other comment, the numbers were printed in that order, to the digits shown.
    """
    if VERBATIM.match(comment):
        comment, printed = (re.sub(r"-(?=0\.0*(?!\d))|\s", "", text) for text in (comment, printed))
        return comment == printed or comment.startswith((f"{printed}:", f"{printed},"))
    remaining = (float(number) for number in NUMBER.findall(printed))
    for number in NUMBER.finditer(comment):
        claimed, n_decimals = float(number[0]), len(number[0].partition(".")[2])
        allowed = 0.5001 * 10.0**-n_decimals
        if "about" in comment[: number.start()].lower():
            allowed = max(allowed, ABOUT * abs(claimed))
        if not any(abs(found - claimed) <= allowed for found in remaining):
            return False
    return True


def false_claims(page):
    """Run a page from top to bottom, and return the comments that its output belies."""
    printed, said = defaultdict(io.StringIO), {}

    def record(*values, **options):
        print(*values, **options, file=printed[currentframe().f_back.f_lineno])

    namespace = {"__name__": "__main__", "print": record}
    for block in python_blocks(page):
        said |= claims(block)
        exec(compile(block, page, "exec"), namespace)
    return [
        f"{page.name}:{line} says {comment!r} but prints {printed[line].getvalue()!r}"
        for line, comment in said.items()
        if not agrees(comment, printed[line].getvalue())
    ]


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", FENCE.sub("", read(page)))
    return [target for target in targets if "://" not in target]


def anchors(page):
    headings = re.findall(r"^#+ (.+)", FENCE.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Run in an empty folder, and leave no figures or settings behind."""
    monkeypatch.chdir(tmp_path)
    with plt.rc_context(), config_context():
        yield tmp_path
    plt.close("all")


@pytest.mark.parametrize("page", list(filter(python_blocks, PAGES)), ids=name_of)
def test_page_runs_and_prints_what_its_comments_say(page, scratch):
    assert not false_claims(page)


@pytest.mark.parametrize(
    ("code", "is_true"),
    [
        ("print([0.8, -0.0])  # [0.8, 0.0]", True),
        ("print([0.8, -0.05])  # [0.8, 0.05]", False),
        ("print([0.8, 0.2])  # [0.8]", False),
        ("print(1 > 2)  # False: no evidence", True),
        ("print(1 < 2)  # False: no evidence", False),
        ("print(0.996)  # 1.0: a leak", True),
        ("print(0.9)  # 1.0: a leak", False),
        ("print(0.56)  # about 0.5", True),
        ("print(0.6)  # about 0.5", False),
        ("print('a', -15, 'b', 3)  # a -15, b 3", True),
        ("print('a', 3, 'b', -15)  # a -15, b 3", False),
        ("print(\n    'x1 2.5'\n)\n# x1 2.5", True),
        ("print(\n    'x1 2.5'\n)\n# x1 2.6", False),
    ],
)
def test_a_false_comment_is_caught(code, is_true, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"# Title\n\n```python\n{code}\n```\n")
    assert (not false_claims(page)) == is_true


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_and_images_resolve(page):
    broken = []
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_the_index_and_the_guide_list_every_page():
    listed = {"index.md", *links(ROOT / "docs" / "index.md"), *links(ROOT / "docs" / "guide.md")}
    assert not {page.name for page in PAGES[1:]} - listed
