"""Let the pages stay plain Markdown, whose links also work in a folder or a repository viewer."""

import re

GALLERY = "generated/gallery"
TABLE_LINK = re.compile(r"^\| \[([^\]]+)\]\(([\w/]+)\.(?:md|rst)\)", re.MULTILINE)
LAST_CELL_LINK = re.compile(r"\]\((\w+)\.md(?:#[\w-]+)?\) \|$", re.MULTILINE)


def contents(docname, text):
    """Return the entries of the site's menu that stand under a page."""
    if docname == "index":  # the pages that start the lines of its tables
        return [f"{title} <{page}>" for title, page in TABLE_LINK.findall(text)]
    if docname == "questions":  # the guide: the pages that end them, each once
        return list(dict.fromkeys(LAST_CELL_LINK.findall(text)))
    return []


def adapt(app, docname, source):
    if "/" in docname:
        return
    text = source[0].replace("](examples/)", f"]({GALLERY}/index.rst)")
    text = re.sub(r"\]\(examples/([\w/]+)\.py\)", rf"]({GALLERY}/\1.rst)", text)
    if entries := "\n".join(contents(docname, text)):
        text += f"\n```{{toctree}}\n:hidden:\n\n{entries}\n```\n"
    source[0] = text


def setup(app):
    app.connect("source-read", adapt)
    return {"parallel_read_safe": True}
