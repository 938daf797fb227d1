"""When to draw a run's pictures, and how a figure becomes one."""

import time
from typing import Any

import numpy as np


class PictureTimer:
    """Drawing takes a few tenths of a second, so pictures wait a minute, and longer as a run grows."""

    def __init__(self) -> None:
        self._born = self._drawn_at = time.monotonic()

    def is_due(self) -> bool:
        now = time.monotonic()
        if due := now - self._drawn_at > max(60, (now - self._born) / 20):
            self._drawn_at = now
        return due


def figure_pixels(figure: Any) -> np.ndarray:
    """A Matplotlib figure as (height, width, 3) uint8, drawn without pyplot and its global state."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3]
