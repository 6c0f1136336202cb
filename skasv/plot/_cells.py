"""The colours and the numbers in the cells of the heat maps, of paths and of interactions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Rectangle
from matplotlib.text import Annotation

from ._fitting import DIGIT
from ._matplotlib import BLUE, GREY, RED

_SIGNED = LinearSegmentedColormap.from_list("skasv_signed", [BLUE, "white", RED], N=255)
_DARK = 0.7  # past this share of the colour scale, white text is easier to read than black


def color_cells(ax: Axes, values: np.ndarray) -> np.ndarray:
    """Colour a square table and outline its diagonal. Return which cells came out dark."""
    limit = np.abs(values).max() or 1.0
    ax.imshow(values, cmap=_SIGNED, vmin=-limit, vmax=limit, aspect="auto")
    for k in range(len(values)):
        ax.add_patch(Rectangle((k - 0.5, k - 0.5), 1, 1, fill=False, color=GREY, linewidth=0.8))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return np.abs(values) > _DARK * limit


def text_color(value: float, error: float, is_dark: bool) -> str:
    """Make a number pale if it lies within two of its errors of zero."""
    if value == 0 or abs(value) < 2 * error:
        return "#ffffffaa" if is_dark else "#00000088"  # translucent
    return "white" if is_dark else "black"


class CellText(Annotation):
    """Text that shrinks if its cell turns out narrower than was planned."""

    def __init__(self, text: str, cell: tuple[int, int], rise: float, size: float, color: str):
        super().__init__(text, cell, (0, rise), textcoords="offset points", color=color)
        self.set(ha="center", va="center", size=size, in_layout=False)
        self.planned = size

    def draw(self, renderer: Any) -> None:
        ax: Any = self.axes
        width = ax.bbox.width / np.ptp(ax.get_xlim()) / renderer.points_to_pixels(1)
        self.set_fontsize(min(self.planned, width / (DIGIT * (len(self.get_text()) + 0.5))))
        super().draw(renderer)
