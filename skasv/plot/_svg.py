"""Plots as SVG, for the HTML pages of results."""

import io
import re
import warnings
from importlib import import_module
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from ._matplotlib import PageFigure

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# Text is left for the browser to set, and a fixed salt makes the same plot the same file.
_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "skasv", "svg.image_inline": True}


def to_svg(plot: str | Figure, *arguments: Any) -> str:
    """Return a finished figure, or the public plot of this name drawn from the ``arguments``."""
    picture = io.StringIO()
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing", UserWarning)  # Browsers have more.
        if isinstance(plot, str):
            figure: Figure = PageFigure(layout="constrained")
            getattr(import_module(__package__), plot)(*arguments, ax=figure.subplots())
        else:
            figure = plot
        # A figure without a layout engine may have labels beyond its edges.
        crop = None if figure.get_layout_engine() else "tight"
        figure.savefig(picture, format="svg", dpi=150, bbox_inches=crop, metadata={"Date": None})
    return _NOT_XML.sub("\ufffd", picture.getvalue())
