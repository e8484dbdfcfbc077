"""The look of all pictures. It is set on the axes drawn, and never on matplotlib's settings."""

import math
import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..tables.encoding import column_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

INK, MUTED, RULE, GRID = "#1d2733", "#5d6b7a", "#b4bec9", "#e9edf1"
# These stay apart for colour-blind readers.
BLUE, ORANGE, GREEN, PURPLE, GOLD = PALETTE = "#1f63a8", "#d9631e", "#1b8a6b", "#9a5ba6", "#b8900a"
SMALL, NORMAL = 8.5, 9.5  # points
_LONGEST = 100  # letters of a label that is wrapped, or that its legend will fit to the room
_CALENDAR = ("1000-01-01", "8000-01-01")
ROW = 0.24  # inches for a labelled row

# Matplotlib would read a name with dollar signs as a formula.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def shorten(value: Any, most: int = _LONGEST) -> str:
    """Spell a label on one line. A long one loses its middle, since names differ at the ends."""
    if isinstance(value, pd.Timestamp | np.datetime64):
        value = str(pd.Timestamp(value)).removesuffix(" 00:00:00")
    text = "".join(letter if letter.isprintable() else " " for letter in str(value))
    if len(text) <= most:
        return text
    tail = (most - 1) // 2
    return f"{text[: most - 1 - tail]}…{text[-tail:]}"


def name_of(label: Any, fallback: str) -> str:
    """The name of a column, which may have none."""
    return fallback if label is None else shorten(column_name(label))


def inches(ax: "Axes") -> tuple[float, float]:
    """The room that ``ax`` has, with its labels, before any layout engine has moved it."""
    cell = ax.get_subplotspec()
    figure = ax.figure
    share = np.array(ax.get_position().size)
    if cell is not None:
        whole = cell.get_topmost_subplotspec().get_gridspec()[:, :]
        share = np.divide(cell.get_position(figure).size, whole.get_position(figure).size)  # type: ignore[arg-type]
    width, height = share * figure.bbox.size / figure.dpi
    return float(width), float(height)


def room_below(ax: "Axes") -> float:
    """The inches that text centred under the axes has, once the names of any rows are placed."""
    longest = max((len(label.get_text()) for label in ax.get_yticklabels()), default=0)
    return inches(ax)[0] - 0.4 - longest / 14


def letters(length: float) -> int:
    """About how many letters of a label fit in so many inches."""
    return max(int(length * 14), 8)


def tidy(ax: "Axes") -> None:
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.spines["bottom"].set_color(RULE)
    ax.tick_params(which="both", color=RULE, labelcolor=MUTED, labelsize=SMALL)
    ax.tick_params(axis="y", which="both", length=0)
    ax.locator_params(nbins=6)
    ax.grid(False)
    ax.grid(axis="y", color=GRID, linewidth=0.8)
    ax.set_axisbelow(True)
    for axis in (ax.xaxis, ax.yaxis):
        axis.get_offset_text().set(color=MUTED, fontsize=SMALL)


def divide(ax: "Axes", rows: int, columns: int, n_panels: int) -> list["Axes"]:
    """Put panels in the place of ``ax``."""
    cell = ax.get_subplotspec()
    if cell is None:
        raise ValueError("Several panels need an ax made by subplots, to divide.")
    ax.set_axis_off()
    # A layout engine makes room for the labels; without one, the gaps must hold them.
    wspace, hspace = (0.08, 0.04 * rows) if ax.figure.get_layout_engine() else (0.4, 0.6)
    grid = cell.subgridspec(rows, columns, wspace=wspace, hspace=hspace)
    panels = [ax.figure.add_subplot(grid[at]) for at in range(n_panels)]
    for panel in panels:
        tidy(panel)
    return panels


def label_axes(ax: "Axes", x: str = "", y: str = "") -> None:
    style = {"color": INK, "fontsize": NORMAL, **LITERAL}
    ax.set_xlabel(textwrap.fill(x, letters(0.9 * room_below(ax))), **style)
    ax.set_ylabel(textwrap.fill(y, letters(0.7 * inches(ax)[1])), **style)


def label_rows(ax: "Axes", labels: Any) -> None:
    """Name rows 0, 1, ... from the top down, and turn the grid to run across them."""
    most = letters(max(0.36 * inches(ax)[0], inches(ax)[0] - 3.0))  # leaves the data 3 inches
    ax.set_yticks(range(len(labels)), [shorten(label, most) for label in labels], **LITERAL)
    ax.tick_params(axis="y", labelcolor=INK)
    ax.locator_params(axis="x", nbins=6 if room_below(ax) > 3 else 4, steps=[1, 2, 5, 10])
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.grid(False)
    ax.grid(axis="x", color=GRID, linewidth=0.8)


def label_levels(ax: "Axes", levels: pd.Index) -> None:
    """Name the places 0, 1, ... along x, slanted if they would touch."""
    width, height = inches(ax)
    most = letters(max((width - 0.7) / len(levels) - 0.1, 0.45 * height))  # level or slanted
    names = [shorten(level, most) for level in levels]
    crowded = (max(map(len, names)) + 1) * len(names) > letters(width - 0.7)
    slant = {"rotation": 45 if len(names) < 10 else 90, "ha": "right", "va": "center"}
    style: dict[str, Any] = slant | {"rotation_mode": "anchor"} if crowded else {}
    ax.set_xticks(range(len(names)), names, **style, **LITERAL)
    ax.set_xlim(-0.5, len(names) - 0.5)


def place_along_x(ax: "Axes", values: Any, n_ticks: int = 6) -> np.ndarray:
    """Return numbers, dates or durations as x coordinates, and give the axis ticks to match."""
    from matplotlib import dates

    index = pd.Index(values)
    if index.dtype.kind == "m":
        ax.xaxis.set_major_formatter(lambda days, _: f"{days:g} d")
        return np.asarray(index / pd.Timedelta(days=1))
    if index.dtype.kind != "M":
        return index.to_numpy(dtype=float, na_value=np.nan)
    locator = dates.AutoDateLocator(minticks=2, maxticks=max(n_ticks, 5))
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    days = dates.date2num(index.tz_localize(None).to_numpy())  # the user's own wall clock
    # Matplotlib's calendar ends with the years 1 and 9999, which stand for "always" and "never" in
    # many tables. The margins, and a tick beyond them, have to fit too.
    return np.clip(days, *dates.date2num(np.array(_CALENDAR, "datetime64[D]")))


def in_per_cent(axis: "Axis") -> None:
    axis.set_major_formatter(lambda value, _: f"{round(100 * value, 10) + 0.0:g}%")


def legend_below(ax: "Axes", entries: list[tuple[Any, str]]) -> None:
    """Put a legend under the x label, where it covers neither the data nor the user's title."""
    from matplotlib.transforms import ScaledTranslation

    if not entries:
        return
    handles, texts = zip(*entries, strict=True)
    room = letters(1.05 * room_below(ax))
    texts = tuple(shorten(text, max(room - 5, 16)) for text in texts)
    lengths = np.array([len(text) + 5 for text in texts])  # with the key and the gap
    columns = len(texts)
    while columns > 1 and sum(map(max, np.array_split(lengths, columns))) > room:
        columns -= 1
    columns = math.ceil(len(texts) / math.ceil(len(texts) / columns))  # even out the rows
    labels = ax.xaxis.get_tightbbox()
    depth = 0.0 if labels is None else (ax.bbox.y0 - labels.y0) / ax.figure.dpi
    drop = ScaledTranslation(0, -depth - 0.05, ax.figure.dpi_scale_trans)
    legend = ax.legend(
        handles,
        [" "] * len(texts),  # some releases hide a label that starts with an underscore
        loc="upper center",
        ncols=columns,
        frameon=False,
        fontsize=SMALL,
        labelcolor=INK,
        handlelength=1.6,
        columnspacing=1.4,
        borderpad=0,
    )
    legend.set_bbox_to_anchor((0.5, 0), ax.transAxes + drop)
    for artist, text in zip(legend.get_texts(), texts, strict=True):
        artist.set(text=text, **LITERAL)
