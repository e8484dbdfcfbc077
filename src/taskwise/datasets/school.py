"""The School data of Miller and Zhang (2023), which states no licence and so is not bundled."""

import os
from pathlib import Path

import pandas as pd
from sklearn.datasets import fetch_file, get_data_home

_URL = (
    "https://raw.githubusercontent.com/nm1ll/stat-mtl/e77cf5d1dd382fc105e9b2bec9f45485c6a1340d/"
    "Dataset%20creation%20-%20ILEA%20data/ILEA567.csv"
)
_SHA256 = "6a9def30506b1b280fdbea44c10229f9a9fd6e073951c798a8a853bbedff724b"

_NAMES = {
    "school": "school",
    "year": "year",
    "fsm": "fsm_pct",
    "vr1percent": "vr1_pct",
    "gender": "gender",
    "vrband": "vr_band",
    "ethnicity": "ethnicity",
    "schoolgender": "school_gender",
    "schooldenom": "school_denomination",
    "score": "score",
}
_LABELS = {
    "year": {1: "y1", 2: "y2", 3: "y3"},
    "gender": {0: "male", 1: "female"},
    "vr_band": {0: "vr3", 1: "vr3", 2: "vr1", 3: "vr2"},
    "ethnicity": {
        1: "eswi",
        2: "african",
        3: "arab",
        4: "bangladeshi",
        5: "caribbean",
        6: "greek",
        7: "indian",
        8: "pakistani",
        9: "se_asian",
        10: "turkish",
        11: "other",
    },
    "school_gender": {1: "mixed", 2: "male", 3: "female"},
    "school_denomination": {1: "maintained", 2: "church_of_england", 3: "roman_catholic"},
}


def fetch_school(*, data_home: str | os.PathLike[str] | None = None) -> pd.DataFrame:
    """Return the exam results of 15,362 pupils in 139 London schools, downloading them once.

    The target is ``score`` and the task is ``school``. ``fsm_pct`` and ``vr1_pct`` are the school's
    percentages of pupils with free meals and in the top verbal-reasoning band; ``vr_band`` is the
    pupil's band, ``vr1`` being the highest. As in Miller and Zhang (2023), the 15 pupils without a
    band are put in ``vr3``, and the one girl recorded in boys' school 44 is taken for a boy.

    The data are from the Inner London Education Authority, 1985 to 1987 (Goldstein, 1991), and
    distributed by the Centre for Multilevel Modelling, Bristol. The copy downloaded is that of the
    GitHub repository nm1ll/stat-mtl, and is checked against its SHA-256 sum.

    Parameters
    ----------
    data_home : path, optional
        The file is kept in the folder ``taskwise`` here; by default, in scikit-learn's data home.

    Raises
    ------
    OSError
        If the download fails, or gives another file.
    """
    folder = Path(get_data_home(data_home)) / "taskwise"
    folder.mkdir(exist_ok=True)
    path = fetch_file(_URL, folder=folder, local_filename="ILEA567.csv", sha256=_SHA256)
    school = pd.read_csv(path)[list(_NAMES)].rename(columns=_NAMES)
    for name, labels in _LABELS.items():
        school[name] = school[name].map(labels)
    school.loc[(school["school"] == 44) & (school["school_gender"] == "male"), "gender"] = "male"
    return school
