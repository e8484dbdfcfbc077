import matplotlib
import pytest
from matplotlib import pyplot
from matplotlib.text import Text

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def texts():
    """``texts(display)`` renders it, and lists the words on the picture."""

    def render(display):
        display.figure_.draw_without_rendering()
        return [text.get_text() for text in display.figure_.findobj(Text) if text.get_visible()]

    return render
