"""Build the site with ``sphinx-build -W docs build/html``. It needs no network."""

import sys
from pathlib import Path

import skasv

sys.path.insert(0, str(Path(__file__).parent / "_ext"))

project = "skasv"
release = skasv.__version__

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
    "plain_pages",
    "reference",
]
exclude_patterns = ["examples"]  # the gallery copies them into `generated`
default_role = "literal"
myst_heading_anchors = 4
smartquotes = False  # quoted values in docstrings are code to copy
toc_object_entries_show_parents = "hide"

autodoc_typehints = "none"  # the docstrings give the types, with shapes
autosummary_generate = False  # `reference` writes the pages
numpydoc_show_class_members = False  # autodoc gives each method in full

sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "generated/gallery",
    "within_subsection_order": "FileNameSortKey",
    "filename_pattern": r"\.py$",
    "image_scrapers": ("matplotlib", "reports.show_reports"),
    "abort_on_example_error": True,
    "remove_config_comments": True,
    "download_all_examples": False,
    "write_computation_times": False,
}

html_theme = "pydata_sphinx_theme"
html_title = "skasv"
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_show_copyright = False
html_show_sourcelink = False
# A page with none under it needs no menu at its side.
html_sidebars = {
    page: []
    for page in (
        "install",
        "tutorial",
        "from_shap",
        "troubleshooting",
        "glossary",
        "method",
        "benchmarks",
        "changelog",
        "contributing",
    )
}
html_theme_options = {
    "header_links_before_dropdown": 6,
    # The gallery is left out, because the examples' code needs the width.
    "secondary_sidebar_items": {"*": ["page-toc"], "generated/reference/*": ["page-toc"]},
}
