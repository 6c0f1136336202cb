"""Make the reference from the names in each public module's ``__all__``.

Run as a script, this writes each name's signature and summary into reference.md, which can so be
read without the site. As a Sphinx extension, it also gives each name a page of its own.
"""

import inspect
import re
import textwrap
from importlib import import_module
from pathlib import Path
from typing import Protocol

from numpydoc.docscrape import NumpyDocString

MODULES = ("skasv", "skasv.samplers", "skasv.plot", "skasv.datasets")
FOLDER = "generated/reference"
REFERENCE = Path(__file__).parents[1] / "reference.md"
LINE_LENGTH = 88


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


def as_markdown(lines):
    """Turn lines of a docstring into one line, which can stand in a table."""
    text = re.sub(r":\w+:`(?:~[\w.]*\.)?", "`", " ".join(line.strip() for line in lines))
    return text.replace("``", "`").replace("|", r"\|").strip()


def sections(thing):
    return NumpyDocString(inspect.getdoc(thing))


def signature(name, thing):
    """Return a call with its defaults, and without types or ``self``."""
    if inspect.isclass(thing) and thing.__base__ in (Protocol, UserWarning):  # users call neither
        return f"class {name}({thing.__base__.__name__})"
    parts = []
    for parameter in inspect.signature(thing).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and not any(p[0] == "*" for p in parts):
            parts.append("*")
        if parameter.name != "self":
            parts.append(str(parameter.replace(annotation=parameter.empty)))
    return f"{name}({', '.join(parts)})".replace("'", '"').replace("<factory>", "...")


def table(header, rows):
    """Return a table of two columns as a list of paragraphs, which is empty if it has no rows."""
    lines = [f"| `{code}` | {text} |" for code, text in rows]
    return ["\n".join([f"| {header} | Description |", "|---|---|", *lines])] if lines else []


def described(field):
    """Return the name of a parameter or attribute, and its type followed by its description."""
    kind = [f"*{field.type}.*"] if field.type else []
    return field.name, as_markdown([*kind, *field.desc])


def entry(module, name, thing):
    """Return the paragraphs on one public name."""
    docstring = sections(thing)
    call = textwrap.fill(signature(name, thing), LINE_LENGTH, subsequent_indent="    ")
    paragraphs = [f"### {name}", f"```text\n{call}\n```", as_markdown(docstring["Summary"])]
    if module == "skasv":  # the names that every user meets get more room
        paragraphs += table("Parameter", map(described, docstring["Parameters"]))
        paragraphs += table("Attribute", map(described, docstring["Attributes"]))
    # The samplers all have the methods of their base, which lists them once.
    if inspect.isclass(thing) and (module == "skasv" or name in ("Sampler", "BaseSampler")):
        members = []
        for key in own_members(thing):
            member = getattr(thing, key)
            if inspect.getdoc(member):
                call = signature(key, member) if callable(member) else key
                members.append((call, as_markdown(sections(member)["Summary"])))
        paragraphs += table("Member", members)
    return paragraphs


def with_entries(text):
    """Return reference.md with fresh entries. Its introductions stay as they are."""
    introduction, *parts = text.split("\n## ")
    fresh = [introduction]
    for part in parts:
        module, opening = part.strip().split("\n\n")[:2]
        paragraphs = [module, opening]
        for name, thing in public_objects(module).items():
            paragraphs += entry(module, name, thing)
        fresh.append("\n\n".join(paragraphs) + "\n")
    return "\n## ".join(fresh)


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


if __name__ == "__main__":
    REFERENCE.write_text(with_entries(REFERENCE.read_text("utf-8")), "utf-8")
