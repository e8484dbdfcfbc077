"""One picture of a report, drawn for a wide page or for a phone."""

import base64
import io
import warnings
from typing import NamedTuple

from ..plots._base import Display

# Text stays text, so the browser draws any script, and equal findings give equal files.
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "taskwise"}


class Picture(NamedTuple):
    title: str
    caption: str
    display: Display

    def source(self, width: float) -> str:
        """Draw the picture so many inches wide, and return it as a data URL."""
        from matplotlib import style
        from matplotlib.figure import Figure

        file = io.BytesIO()
        with style.context(["default", _SETTINGS]), warnings.catch_warnings():
            # Matplotlib warns of letters that its fonts lack, though the browser draws them.
            warnings.filterwarnings("ignore", category=UserWarning, module=r"taskwise\.")
            figure = Figure((width, self.display.height(width)), layout="constrained")
            self.display.plot(figure.add_subplot())
            blank = dict.fromkeys(["Creator", "Date", "Format", "Type"])
            figure.savefig(file, format="svg", dpi=220, metadata=blank)
        return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
