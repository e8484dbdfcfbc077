"""The peers' accuracy, which holds on any machine, so is measured once and kept."""

import json
from collections.abc import Callable

from .harness import Settings, installed


def peer_loss(peer: str, key: str, settings: Settings, measure: Callable[[], float]) -> float:
    """The stored figure of a peer, such as "CatBoost". It is measured if it is absent or
    ``settings`` asks, and NaN if that needs a peer that is not installed."""
    path = settings.results / "peers" / f"{peer.lower()}.json"

    def read() -> dict[str, float]:
        return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}

    if (settings.refit_peers or key not in read()) and installed(peer.lower()):
        measured = {key: float(measure())}
        path.parent.mkdir(parents=True, exist_ok=True)
        text = json.dumps(read() | measured, indent=1, sort_keys=True)
        path.write_text(text + "\n", encoding="utf-8")
    return read().get(key, float("nan"))
