"""A `TaskHistory` as a picture.

Every run draws one, and Matplotlib's axes would take half a second of it. So only its colours, font and
ticks are used, and Pillow draws.
"""

import matplotlib
import numpy as np
from matplotlib.ticker import EngFormatter, MaxNLocator
from PIL import Image, ImageDraw, ImageFont

from currl.wrappers.task_history import TaskHistory

_WIDTH, _HEIGHT = 290, 120  # of one map, in pixels
_LEFT, _TOP, _GAP, _BELOW = 170, 26, 90, 24  # the room around it
_COLUMNS = {"share of tasks": "magma", "mean score": "viridis"}


def heat_maps(history: TaskHistory) -> np.ndarray:
    """(height, width, 3) uint8, with a row for each axis: where tasks fell, and what they scored."""
    row_height = _TOP + _HEIGHT + _BELOW
    image = Image.new("RGB", (_LEFT + 2 * (_WIDTH + _GAP), len(history.axes) * row_height + 20), "white")
    pen = ImageDraw.Draw(image)
    font = ImageFont.truetype(f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans.ttf", 11)

    def write(x: float, y: float, text: str, anchor: str) -> None:
        pen.text((x, y), " ".join(text.split()), "black", font, anchor)

    def paint(x: int, y: int, levels: np.ndarray, colours: str) -> None:
        """`levels` lie in 0..1, one a pixel, with the first row lowest. NaN is left blank."""
        cells = Image.fromarray(matplotlib.colormaps[colours](levels[::-1], bytes=True))
        image.paste(cells, (x, y), cells)
        pen.rectangle((x - 1, y - 1, x + cells.width, y + cells.height), outline="black")

    steps = max(int(history.period_ends[-1]), 1)
    periods = history.period_ends[:-1].searchsorted((np.arange(_WIDTH) + 0.5) * steps / _WIDTH)
    ticks = [each for each in MaxNLocator(5, integer=True).tick_values(0, steps) if 0 <= each <= steps]
    for position, axis in enumerate(history.axes):
        top, bins = position * row_height + _TOP, len(axis.labels)
        for at in range(0, bins, -(-bins // 6)):
            write(_LEFT - 6, top + _HEIGHT * (1 - (at + 0.5) / bins), axis.labels[at], "rm")
        maps = zip(history.shares_and_scores(position), _COLUMNS.items(), strict=True)
        for column, (values, (title, colours)) in enumerate(maps):
            left = _LEFT + column * (_WIDTH + _GAP)
            low, high = np.nanmin(values) if column else 0, np.nanmax(values)
            levels = (values - low) / (high - low or 1)
            paint(left, top, levels[np.ix_(np.arange(_HEIGHT) * bins // _HEIGHT, periods)], colours)
            paint(left + _WIDTH + 8, top, np.linspace(0, 1, _HEIGHT)[:, None].repeat(8, axis=1), colours)
            for share in (0, 0.5, 1) if high > low else (0,):
                write(
                    left + _WIDTH + 21, top + _HEIGHT * (1 - share), f"{low + share * (high - low):.3g}", "lm"
                )
            write(left + _WIDTH / 2, top - 6, f"{title} by {axis.name:.28}", "ms")
            for tick in ticks:
                x = left + _WIDTH * tick / steps
                pen.line((x, top + _HEIGHT, x, top + _HEIGHT + 3), "black")
                write(x, top + _HEIGHT + 5, EngFormatter(sep="")(tick), "ma")
    for column in range(len(_COLUMNS)):
        write(_LEFT + column * (_WIDTH + _GAP) + _WIDTH / 2, image.height - 8, "steps", "ms")
    return np.asarray(image)
