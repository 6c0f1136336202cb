"""Let the pages stay plain Markdown, whose links also work in a folder or a repository viewer."""

import re

# A page's contents are the pages that its table links to, in that order.
CONTENTS_PAGES = ("index", "guide")
GALLERY = "generated/gallery"
TABLE_LINK = re.compile(r"^\| \[([^\]]+)\]\(([\w/]+)\.(?:md|rst)\)", re.MULTILINE)


def adapt(app, docname, source):
    if "/" in docname:
        return
    text = source[0].replace("](examples/)", f"]({GALLERY}/index.rst)")
    text = re.sub(r"\]\(examples/([\w/]+)\.py\)", rf"]({GALLERY}/\1.rst)", text)
    if docname in CONTENTS_PAGES:
        entries = "".join(f"{title} <{page}>\n" for title, page in TABLE_LINK.findall(text))
        text += f"\n```{{toctree}}\n:hidden:\n\n{entries}```\n"
    source[0] = text


def setup(app):
    app.connect("source-read", adapt)
    return {"parallel_read_safe": True}
