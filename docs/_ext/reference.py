"""Give every name in a public module's ``__all__`` a page, and list them in reference.md."""

import inspect
import re
from importlib import import_module
from pathlib import Path

MODULES = ("skasv", "skasv.samplers", "skasv.plot", "skasv.datasets")
FOLDER = "generated/reference"


def public_objects(module):
    found = {name: getattr(import_module(module), name) for name in import_module(module).__all__}
    return {name: thing for name, thing in found.items() if not inspect.ismodule(thing)}


def own_members(cls):
    """Name the methods and properties that skasv defines, in this class or in a base of it."""
    return [
        name
        for name, member in inspect.getmembers(cls)
        if not name.startswith("_")
        and inspect.isroutine(function := getattr(member, "fget", member))
        and getattr(function, "__module__", "").startswith("skasv")
    ]


def page(module, name, thing):
    text = f"{name}\n{'=' * len(name)}\n\n.. currentmodule:: {module}\n\n"
    if not inspect.isclass(thing):
        return f"{text}.. autofunction:: {name}\n"
    methods = "".join(
        f"\n   .. auto{'method' if callable(getattr(thing, member)) else 'property'}:: {member}\n"
        for member in own_members(thing)
    )
    return f"{text}.. autoclass:: {name}\n{methods}"


def write_pages(app, config):
    folder = Path(app.srcdir) / FOLDER
    folder.mkdir(parents=True, exist_ok=True)
    for stale in folder.glob("*.rst"):
        stale.unlink()
    for module in MODULES:
        for name, thing in public_objects(module).items():
            (folder / f"{module}.{name}.rst").write_text(page(module, name, thing), "utf-8")


def list_pages(app, docname, source):
    """Add a table of each module's names after the paragraph under its heading."""
    if docname != "reference":
        return
    for module in MODULES:
        before, heading, after = source[0].partition(f"\n## {module}\n\n")
        if not heading:
            raise ValueError(f"reference.md needs the heading '## {module}'.")
        paragraph, _, rest = after.partition("\n\n")
        names = "".join(f"   {name}\n" for name in public_objects(module))
        summary = f".. autosummary::\n   :toctree: {FOLDER}\n   :signatures: none\n\n{names}"
        table = f"```{{eval-rst}}\n.. module:: {module}\n\n{summary}```"
        source[0] = f"{before}{heading}{paragraph}\n\n{table}\n\n{rest}"


def adapt_docstring(app, what, name, thing, options, lines):
    for k, line in enumerate(lines):
        # An invisible joiner keeps a summary from ending at the full stop in "Eq. 10".
        line = re.sub(r"\b(Eq|Sec|App)\. ", "\\1.\N{WORD JOINER} ", line)
        # Or the name in "shape (n_noise_,)" would be read as a link.
        before, shape, after = line.partition(" of shape (")
        lines[k] = before + shape + re.sub(r"_(?=[,)])", r"\\_", after)


def always_list_pages(app, env, added, changed, removed):
    return ["reference"]  # it changes with the code, which Sphinx cannot know


def setup(app):
    app.connect("config-inited", write_pages)
    app.connect("source-read", list_pages)
    app.connect("autodoc-process-docstring", adapt_docstring, priority=400)  # ahead of numpydoc
    app.connect("env-get-outdated", always_list_pages)
    return {"parallel_read_safe": True}
