"""The measured figures, kept as one JSON file a section, and the page that is written from them."""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from textwrap import fill
from typing import Any

import pandas as pd

from .harness import Section, Table

PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"

_METHOD = """## How the figures are measured

One command measures everything here and writes this page, losses included. It needs Linux, and
takes some hours. R's packages are conda-forge's; Debian's are older, and serve too.

```text
micromamba install -c conda-forge r-{lme4,lmertest,glmmtmb,emmeans,ordinal,quantreg,nlme,mgcv}
pip install '.[bench]'
python -m benchmarks --data FOLDER
```

- `FOLDER` holds the public data sets named below, as CSV files.
- `--only costs` measures one section and `--only costs:wdbc` one piece of it. All other figures are
  kept, in `benchmarks/results/`. `--list` names the pieces.
- The boosted peers' accuracy is kept in `benchmarks/results/peers/`, so a piece measures only ours
  again, unless given `--refit-peers`.
- taskwise has its default settings unless a table says otherwise.
- Seconds vary between machines and runs. A ratio is our time over the peer's in the same run, so
  below 1 is faster.
- *Cold* is the first call in a new process, with the solvers already compiled; *warm* is the median
  of later calls. Work that takes long is run once. Peak memory is the whole process's.
- Test rows are a seeded random quarter, of each task where there are tasks. No setting is chosen
  on them, except where a peer's best result is said to be shown. The defaults are the same for all
  data sets, but were developed with these in view."""


def record(
    path: Path, section: Section, measured: dict[str, list[Table]], conditions: str = ""
) -> None:
    """Store newly measured pieces of a section beside its others, and renew its summary."""
    pieces = json.loads(path.read_text(encoding="utf-8"))["pieces"] if path.exists() else {}
    for name, tables in measured.items():
        pieces[name] = {"conditions": conditions, "tables": [table._asdict() for table in tables]}
    pieces = {name: pieces[name] for name in section.pieces if name in pieces}
    missing = [name for name in section.pieces if name not in pieces]
    frames = {table.title: pd.DataFrame(table.rows) for table in _joined(pieces.values())}
    stored = {
        "title": section.title,
        "order": section.order,
        "threads": section.threads,
        "summary": [],
        "missing": missing,
        "pieces": pieces,
    }
    try:
        if not missing:
            stored["summary"] = section.summary(frames)
    finally:  # a mistake in a summary should not cost the measurement
        text = json.dumps(stored, indent=1, ensure_ascii=False, default=lambda value: value.item())
        path.write_text(text + "\n", encoding="utf-8")


def _joined(pieces: Iterable[dict[str, Any]]) -> list[Table]:
    """Tables that share a title are one table, with the note of the last."""
    tables: dict[str, Table] = {}
    for piece in pieces:
        for table in (Table(**fields) for fields in piece["tables"]):
            before = tables[table.title].rows if table.title in tables else []
            tables[table.title] = table._replace(rows=[*before, *table.rows])
    return list(tables.values())


def page(folder: Path) -> str:
    """The summary table, the method and every section, as Markdown."""
    files = {path.stem: json.loads(path.read_text("utf-8")) for path in folder.glob("*.json")}
    sections = sorted(files.items(), key=lambda item: (item[1]["order"], item[0]))
    pieces = [piece for _, section in sections for piece in section["pieces"].values()]
    usual = Counter(piece["conditions"] for piece in pieces).most_common(1)[0][0]
    summary = [
        {"Section": _link(section["title"]), "Measure": what, "taskwise": ours, "Beside": peer}
        for _, section in sections
        for what, ours, peer in section["summary"]
    ]
    parts = ["# Benchmarks", Table("", "", summary).markdown(), _METHOD, fill(usual, 100)]
    for name, section in sections:
        threads = {1: "one thread", 2: "two threads"}[section["threads"]]
        remarks = [f"`--only {name}`, on {threads}."]
        for conditions in dict.fromkeys(each["conditions"] for each in section["pieces"].values()):
            if conditions != usual:
                same = [k for k, v in section["pieces"].items() if v["conditions"] == conditions]
                which = "" if len(same) == len(section["pieces"]) else f" for {', '.join(same)}"
                machine, _, peers = conditions.removesuffix(".").partition(", with ")
                differs = "" if peers in usual else f", with {peers}"
                remarks.append(f"{machine}{which}{differs}.")
        if section["missing"]:
            remarks.append(f"Not measured: {', '.join(section['missing'])}.")
        parts += [f"## {section['title']}", fill(" ".join(remarks), 100)]
        for table in _joined(section["pieces"].values()):
            parts.append(table._replace(note=fill(table.note, 100)).markdown())
    return "\n\n".join(parts) + "\n"


def _link(title: str) -> str:
    kept = "".join(letter for letter in title.lower() if letter.isalnum() or letter in " -_")
    return f"[{title}](#{'-'.join(kept.split())})"
