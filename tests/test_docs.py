"""The docs run, their links lead somewhere, and the API reference matches the code."""

import inspect
import re
import runpy
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from public import members, public_objects
from sklearn import config_context

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = ROOT / "docs" / "examples"
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

WITHOUT_EXTRAS = """
import runpy, sys

class NotInstalled:
    def find_spec(self, name, path, target):
        if name in ("matplotlib", "pandas", "polars", "pyarrow"):
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, NotInstalled())
runpy.run_path(sys.argv[1], run_name="__main__")
"""


def name_of(path):
    return path.name


def read(page):
    return page.read_text(encoding="utf-8")


def python_blocks(page):
    """Compile a page's blocks, so that tracebacks name the page's own lines."""
    text = read(page)
    return [
        compile("\n" * text.count("\n", 0, block.start(2)) + block[2], page, "exec")
        for block in FENCE.finditer(text)
        if block[1] == "python"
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
def test_page_runs_from_top_to_bottom(page, scratch):
    namespace = {"__name__": "__main__"}
    for block in python_blocks(page):
        exec(block, namespace)


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=name_of)
def test_example_runs(script, scratch, monkeypatch):
    monkeypatch.setattr(sys, "argv", [script.name])
    runpy.run_path(str(script), run_name="__main__")


def test_quickstart_names_the_features_without_optional_packages(tmp_path):
    command = [sys.executable, "-c", WITHOUT_EXTRAS, EXAMPLES / "quickstart.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert len(re.findall(r"^bmi ", done.stdout, re.MULTILINE)) == 2


def test_four_kinds_credit_unread_features_as_the_page_says():
    example = runpy.run_path(str(EXAMPLES / "four_kinds_of_values.py"))
    results = example["explain_four_ways"](example["generate_days"]())
    sizes = {kind: result.to_frame().abs().mean() for kind, result in results.items()}
    cause = {kind: size["season"] for kind, size in sizes.items()}
    effect = {kind: size["felt temperature"] for kind, size in sizes.items()}
    assert cause["asymmetric"] > cause["causal"] > cause["marginal"] == 0
    assert max(effect["marginal"], effect["causal"], effect["asymmetric"]) < 1e-9
    assert min(cause["conditional"], effect["conditional"]) > 100


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_and_images_resolve(page):
    broken = []
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= set(links(PAGES[0]))


def call(name, function):
    """Return a signature as the reference writes it: with defaults, and without types."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return name + str(inspect.Signature(parameters)).replace("'", '"')


def documented_attributes(thing):
    section = re.search(r"Attributes\n-+\n(.*?)(\n\n|\Z)", inspect.getdoc(thing), re.DOTALL)
    entries = re.findall(r"^(\w[\w, ]*) :", section[1], re.MULTILINE) if section else []
    return [name for entry in entries for name in entry.split(", ")]


@pytest.mark.parametrize(("name", "thing"), public_objects().items(), ids=list(public_objects()))
def test_reference_gives_every_signature_parameter_and_attribute(name, thing):
    # A name's section is the first that has it in a heading or gives its signature.
    sections = read(ROOT / "docs" / "api.md").split("\n## ")[1:]
    mention = re.compile(rf"(\A|^### ){name}$|\b{name}\(", re.MULTILINE)
    section = " ".join(next(filter(mention.search, sections), "").split())
    assert section, f"docs/api.md does not mention {name}"

    wanted = [f"`{attribute}`" for attribute in documented_attributes(thing)]
    if inspect.isfunction(thing) or "Parameters\n" in inspect.getdoc(thing):
        wanted.append(call(name, thing))
        wanted += [f"`{parameter}`" for parameter in inspect.signature(thing).parameters]
    wanted += [call(method, function) for method, function in members(thing).items()]
    assert not [text for text in wanted if text not in section]
