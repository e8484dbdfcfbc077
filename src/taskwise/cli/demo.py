"""``taskwise demo``."""

import taskwise

from .options import Json
from .terminal import compile_ahead

EXAMPLES = ("demo", "demo --json")


def command(json: Json = False) -> None:
    """Run 'fit groups' and 'fit quantiles' on two bundled samples."""
    compile_ahead("path", "trees")
    from .fitting import Dataset, Roles, fit
    from .render import as_json, print_findings, print_json

    schools, households = taskwise.datasets.load_hsb82(), taskwise.datasets.load_engel()
    jobs = [
        (
            "Mathematics scores in US high schools (High School and Beyond, 1982)",
            "groups hsb82.csv --target m_ach --task school --drop cses",
            taskwise.AdditiveRegressor("school"),
            Dataset(
                schools.drop(columns=["m_ach", "cses"]), schools["m_ach"], None, Roles("m_ach")
            ),
        ),
        (
            "Food expenditure of Belgian households (Engel, 1857)",
            "quantiles engel.csv --target foodexp",
            taskwise.QuantilePathRegressor(),
            Dataset(households[["income"]], households["foodexp"], None, Roles("foodexp")),
        ),
    ]
    results = {}
    for subject, line, estimator, data in jobs:
        if not json:
            print(f"# {subject}\n$ taskwise fit {line}\n", flush=True)
        findings = fit(estimator, data, seed=0)
        results[findings.job] = as_json(findings)
        if not json:
            print_findings(findings)
            print()
    if json:
        print_json(results)
    else:
        print("For your own data, see: taskwise fit --help")
