"""The pages run and print what they say, and their links lead somewhere.

A page says what it prints in a comment after the ``print``, or in a ``text`` block right after the
code. The scripts in docs/examples are run by the build of the site.
"""

import ast
import inspect
import io
import re
import tokenize
from collections import defaultdict
from pathlib import Path
from runpy import run_path

import matplotlib.pyplot as plt
import pytest
from public import public_objects
from sklearn import config_context

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NUMBER = re.compile(r"(?<![\w.])[-+]?\d+(?:\.\d*)?(?:e[-+]?\d+)?(?!\w)")
VERBATIM = re.compile(r"""[\[({'"]|(True|False|None)\b""")
ABOUT = 0.15  # how far a number that follows "about" may be off, as a share of it
SHOWN_OUTPUT = re.compile(r"\n\n```text\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# These take a few seconds each. Any other page is run with the studies.
QUICK_PAGES = {"index.md", "storage.md"}


def name_of(path):
    return path.name


def read(page):
    return page.read_text(encoding="utf-8")


def python_blocks(page):
    """Return each block's code, and the output that is shown under it, if any.

    The code is padded so that its line numbers are those of the page. Blocks that are fenced as
    ``py`` are not run: they are recipes that need a cluster.
    """
    text = read(page)
    blocks = []
    for block in FENCE.finditer(text):
        if block[1] == "python":
            code = "\n" * text.count("\n", 0, block.start(2)) + block[2]
            shown = SHOWN_OUTPUT.match(text, block.end())
            blocks.append((code, shown[1] if shown else ""))
    return blocks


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


def shows(shown, printed):
    """Tell whether a shown line is a printed one, but for the noise in its numbers.

    A number may be off by ``ABOUT``, by two in its last decimal, or by twice the largest error on
    the line. A line that ends in "..." is the start of the printed one.
    """
    start = shown.rstrip().removesuffix("...")
    words, printed_words = ("".join(NUMBER.sub("#", line).split()) for line in (start, printed))
    is_cut = start != shown.rstrip()
    if not (printed_words.startswith(words) if is_cut else printed_words == words):
        return False
    errors = [float(error) for error in re.findall(r"± (\d+(?:\.\d+)?)", start)]
    for claimed, actual in zip(NUMBER.findall(start), NUMBER.findall(printed), strict=False):
        last_digit = 10.0 ** -len(claimed.partition(".")[2])
        allowed = max(ABOUT * abs(float(claimed)), 2.001 * last_digit, 2 * max(errors, default=0))
        if abs(float(actual) - float(claimed)) > allowed:
            return False
    return True


def false_claims(page):
    """Run a page from top to bottom, and return what it says that its output belies."""
    printed = defaultdict(io.StringIO)  # by the line of the page that printed it
    latest = []  # the lines that the current block has printed
    said = {}
    false = []

    def record(*values, **options):
        text = io.StringIO()
        print(*values, **options, file=text)
        printed[inspect.currentframe().f_back.f_lineno].write(text.getvalue())
        latest.extend(text.getvalue().splitlines())

    namespace = {"__name__": "__main__", "print": record}
    for code, shown in python_blocks(page):
        said |= claims(code)
        latest.clear()
        exec(compile(code, page, "exec"), namespace)
        false += [
            f"{page.name} shows {line!r} but prints\n" + "\n".join(latest)
            for line in shown.splitlines()
            if line.strip() and not any(shows(line, actual) for actual in latest)
        ]
    return false + [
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


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=() if page.name in QUICK_PAGES else pytest.mark.study)
        for page in filter(python_blocks, PAGES)
    ],
    ids=name_of,
)
def test_page_runs_and_prints_what_it_says(page, scratch):
    false = false_claims(page)
    assert not false, "\n\n".join(false)


def test_no_page_that_is_run_starts_ray_or_spark():
    # Their recipes are fenced as `py`. Only test_clusters.py runs them, on local workers.
    for page in PAGES:
        for code, _ in python_blocks(page):
            assert not re.search(r"\b(import|from) (ray|pyspark)\b|sparkContext", code), page.name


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


@pytest.mark.parametrize(
    ("shown", "is_true"),
    [
        ("age  +0.240 ± 0.020", True),
        ("age  +0.275 ± 0.020", True),
        ("age  +0.340 ± 0.020", False),
        ("age  -0.240 ± 0.020", False),
        ("sex  +0.240 ± 0.020", False),
        ("age  +0.240", False),
        ("age  +0.240 ...\n...", True),
        ("total 0.52 holds", True),
        ("total 0.70 holds", False),
        ("total 0.50 unclear", False),
        ("earlier", False),
    ],
)
def test_false_output_is_caught(shown, is_true, tmp_path):
    codes = ["print('earlier')", "print('age +0.240 ± 0.020\\ntotal 0.50 holds')"]
    blocks = "".join(f"```python\n{code}\n```\n\n" for code in codes)
    page = tmp_path / "page.md"
    page.write_text(f"{blocks}```text\n{shown}\n```\n", encoding="utf-8")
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


def test_the_menu_of_the_site_holds_every_page_once():
    contents = run_path(str(ROOT / "docs" / "_ext" / "plain_pages.py"))["contents"]
    listed = ["index"]
    for page in PAGES[1:]:
        listed += [entry.split("<")[-1].rstrip(">") for entry in contents(page.stem, read(page))]
    assert sorted(listed) == sorted(page.stem for page in PAGES[1:])


def test_the_reference_is_in_step_with_the_code():
    with_entries = run_path(str(ROOT / "docs" / "_ext" / "reference.py"))["with_entries"]
    text = read(ROOT / "docs" / "reference.md")
    assert text == with_entries(text), "Run `python docs/_ext/reference.py`."
    assert re.findall(r"^### (.+)", text, re.MULTILINE) == list(public_objects())
