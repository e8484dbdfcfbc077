import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from taskwise.datasets import fetch_school, load_engel, load_hsb82, make_drift, school

# Invented rows in the layout of the original file.
CODED = b"""\
ID,year,school,score,fsm,vr1percent,gender,vrband,ethnicity,schoolgender,schooldenom
0,1,5,31,40,12,1,2,11,1,3
1,2,5,9,41,13,0,0,5,1,3
2,3,44,22,30,20,1,3,1,2,2
"""


@pytest.fixture
def requests(tmp_path, monkeypatch):
    """Point ``fetch_school`` at a server on this machine, and list the requests that it gets."""
    seen = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            seen.append(self.path)

    (tmp_path / "school.csv").write_bytes(CODED)
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(school, "_URL", f"http://127.0.0.1:{server.server_port}/school.csv")
        yield seen
        server.shutdown()


def test_fetch_school_decodes_and_downloads_once(requests, tmp_path, monkeypatch):
    monkeypatch.setattr(school, "_SHA256", hashlib.sha256(CODED).hexdigest())
    frame = fetch_school(data_home=tmp_path / "cache")
    assert frame.to_numpy().tolist() == [
        [5, "y1", 40, 12, "female", "vr1", "other", "mixed", "roman_catholic", 31],
        [5, "y2", 41, 13, "male", "vr3", "caribbean", "mixed", "roman_catholic", 9],
        [44, "y3", 30, 20, "male", "vr2", "eswi", "male", "church_of_england", 22],
    ]
    assert fetch_school(data_home=tmp_path / "cache").equals(frame)
    assert requests == ["/school.csv"]


def test_fetch_school_refuses_another_file_and_keeps_nothing(requests, tmp_path):
    with pytest.raises(OSError, match="SHA256"):
        fetch_school(data_home=tmp_path / "cache")
    assert not list((tmp_path / "cache" / "taskwise").iterdir())


def test_bundled_samples():
    assert load_hsb82()["school"].nunique() == 160
    assert load_engel()["foodexp"].mean() == pytest.approx(624.15, abs=0.01)


def test_make_drift_turns_the_class_means():
    X, y = make_drift(40_000, 3)
    assert y[:3].tolist() == [1, -1, 1]
    np.testing.assert_allclose(X["time"], np.arange(40_000) * 2 * np.pi / 40_000)
    means = np.column_stack([y * np.cos(X["time"]), y * np.sin(X["time"]), 0 * y])
    noise = X[["x1", "x2", "x3"]].to_numpy() - means
    np.testing.assert_allclose(noise.T @ noise / len(y), np.eye(3), atol=0.03)


def test_make_drift_is_seeded_and_checks_its_arguments():
    assert make_drift()[0].equals(make_drift()[0])
    assert not make_drift()[0].equals(make_drift(random_state=1)[0])
    with pytest.raises(ValueError, match="n_features"):
        make_drift(n_features=1)
