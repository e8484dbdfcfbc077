"""The benchmarks page is written from the stored figures, and a partial run keeps the others."""

from benchmarks.harness import RESULTS, Headline, Section, Settings, Table
from benchmarks.peers import peer_loss
from benchmarks.results import PAGE, page, record


def test_the_page_shows_the_stored_figures():
    assert PAGE.read_text(encoding="utf-8") == page(RESULTS), "run: python -m benchmarks --render"


def test_measuring_one_piece_keeps_the_others_even_on_another_machine(tmp_path):
    def total(tables):
        return [Headline("Total", f"{tables['Times']['s'].sum()} s", "")]

    def times(data, seconds):
        return {data: [Table("Times", "", [{"Data": data, "s": seconds}])]}

    section = Section("Speed: all", 1, dict.fromkeys(["a", "b"]), total)
    record(tmp_path / "other.json", section._replace(title="Other"), times("a", 7), "Here.")
    record(tmp_path / "speed.json", section, times("b", 2) | times("a", 1), "Here.")
    record(tmp_path / "speed.json", section, times("a", 3), "Elsewhere.")

    text = page(tmp_path)
    assert "| a | 7 |" in text
    assert "Not measured: b." in text
    assert "| a | 3 |\n| b | 2 |" in text
    assert "Elsewhere for a." in text
    assert "| [Speed: all](#speed-all) | Total | 5 s |  |" in text.split("\n## ")[0]


def test_a_peer_is_measured_once_unless_asked_again(tmp_path):
    settings = Settings(tmp_path, results=tmp_path)
    assert peer_loss("sklearn", "a", settings, lambda: 1.0) == 1
    assert peer_loss("sklearn", "b", settings, lambda: 2.0) == 2
    assert peer_loss("sklearn", "a", settings, lambda: 3.0) == 1
    assert peer_loss("sklearn", "a", settings._replace(refit_peers=True), lambda: 3.0) == 3
