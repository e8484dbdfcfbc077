"""The small models and commands that stand for what users did with the release of format 2."""

import numpy as np
import pandas as pd

import taskwise as tw

_BY_SHOP = "shops.csv --task shop --features price,size --target"
_PLAIN = "--smooth none --varying none"
_OF_PRICE = "shops.csv --features price,size --target"
JOBS = {
    "groups": f"groups {_BY_SHOP} sales --weight count --weight-kind precision",
    "groups_plain": f"groups {_BY_SHOP} sales {_PLAIN} --interaction price:size",
    "groups_nested": f"groups shops.csv --task region/shop --target sales --linear price {_PLAIN}",
    "groups_crossed": f"groups {_BY_SHOP} sales --task clerk --smooth none --save-without-rows",
    "groups_classes": f"groups {_BY_SHOP} grade --positive high {_PLAIN}",
    "groups_trials": f"groups {_BY_SHOP} wins --trials tries {_PLAIN}",
    "groups_exposure": f"groups {_BY_SHOP} visits --exposure hours {_PLAIN}",
    "groups_logged": f"groups {_BY_SHOP} amount --log-target {_PLAIN}",
    "groups_svr": "groups shops.csv --task region --features price --target sales --model svr",
    "quantiles": f"quantiles {_OF_PRICE} amount --log-target",
    "quantiles_by_task": "quantiles shops.csv --task region --features price --target sales",
    "costs": f"costs {_OF_PRICE} grade --positive low",
    "costs_amounts": "costs shops.csv --features price,hours --target grade --cost 1:hours",
    "drift": f"drift {_OF_PRICE} sales --time day --delay 2d --lags 7d",
    "drift_bare": f"drift {_OF_PRICE} sales --time day --save-without-rows",
    "drift_classes": f"drift {_OF_PRICE} grade --time day",
}
PREDICT_OPTIONS = {
    "groups": "--interval 0.8",
    "groups_exposure": "--interval 0.8",
    "quantiles": "--quantiles 0.1,0.9 --interval 0.5",
    "costs": "--cost 1:3",
}


def make_table(n_rows=240):
    """Twelve shops in four regions, with their own levels, curves and noise; and many targets."""
    generator = np.random.RandomState(0)  # unlike default_rng, its stream is fixed for good
    shop, clerk = np.arange(n_rows) % 12, generator.randint(7, size=n_rows)
    price, size = generator.uniform(-2, 2, n_rows), generator.randint(3, size=n_rows)
    level, slope, bend = generator.normal(size=(3, 12))[:, shop]
    signal = level + (shop // 3 - 1.5) + 0.3 * (clerk - 3) + 0.4 * size
    signal += np.sin(2 * price) + 0.6 * slope * price + bend * np.cos(2 * price)
    hours, tries = generator.uniform(1, 3, n_rows), generator.randint(3, 9, n_rows)
    rate, chance = np.exp(0.5 + 0.4 * signal), 1 / (1 + np.exp(-0.7 * signal))
    table = pd.DataFrame(
        {
            "shop": [f"s{each}" for each in shop],
            "region": [f"r{each // 3}" for each in shop],
            "clerk": [f"c{each}" for each in clerk],
            "day": pd.date_range("2024-01-01", periods=n_rows),
            "price": price,
            "size": np.array(["small", "medium", "large"])[size],
            "hours": hours,
            "tries": tries,
            "count": np.resize([1, 2, 1, 3, 1], n_rows),
            "sales": signal + np.where(shop % 4, 0.2, 2.0) * generator.normal(size=n_rows),
            "grade": np.where(generator.rand(n_rows) < chance, "high", "low"),
            "wins": generator.binomial(tries, chance),
            "visits": generator.poisson(hours * rate * generator.gamma(6, 1 / 6, n_rows)),
            "amount": rate * generator.gamma(8, 1 / 8, n_rows),
        }
    )
    return table.round(dict.fromkeys(["price", "hours", "sales", "amount"], 4))


def write_files(folder):
    make_table().to_csv(folder / "shops.csv", index=False)


def estimators():
    """By name: an unfitted model, and the arguments of its ``fit``."""
    table = make_table()
    table.loc[[4, 50, 77, 130, 171, 200], "hours"] = np.nan
    return _grouped(make_table()) | _paths(table) | _drift(table)


def _rows(table, columns, target, *weights):
    return table[columns.split()], *(table[name] for name in (target, *weights))


def _grouped(table):
    regressor, classifier, cases = tw.AdditiveRegressor, tw.AdditiveClassifier, {}
    plain, crossed = {"smooth": [], "varying": []}, ["shop", "clerk"]
    nested = ["region", ("region", "shop")]

    def add(name, model, columns="", target="sales", *weights):
        has_size = model.smooth == [] or name.startswith(("gaussian", "interaction"))  # it is bulky
        cases[name] = (
            model,
            _rows(table, f"shop price {'size' * has_size} {columns}", target, *weights),
        )

    for kind, options in {"plain": plain, "default": {}}.items():
        add(f"gaussian_{kind}", regressor("shop", **options))
        add(f"nested_{kind}", regressor(nested, **options), "region")
        add(f"crossed_{kind}", regressor(crossed, **options), "clerk")
        add(f"classifier_{kind}", classifier("shop", **options), "", "grade")
        add(f"logged_{kind}", regressor("shop", log_target=True, **options), "", "amount")
        add(f"gamma_{kind}", regressor("shop", family="gamma", **options), "", "amount")
        binomial = regressor("shop", family="binomial", trials="tries", **options)
        add(f"binomial_{kind}", binomial, "tries", "wins")
        for family in ("poisson", "negative_binomial"):
            counts = regressor("shop", family=family, exposure="hours", **options)
            add(f"{family}_{kind}", counts, "hours", "visits")
        precise = regressor("shop", weight_kind="precision", **options)
        add(f"precision_{kind}", precise, "", "sales", "hours")
        add(f"interaction_{kind}", regressor("shop", interactions=[("price", "size")], **options))
    slopes = {"smooth": [], "varying": ["price"]}
    add("noise_by_task", regressor("shop", noise="per_task", smooth=["price"], varying=["price"]))
    add("noise_common", regressor("shop", noise="common"), "", "sales", "count")
    add("slopes_plain", regressor("shop", noise="common", **slopes))
    add("slopes_auto", regressor("shop", **slopes))
    add("curves_only", regressor("shop", varying=[], standardize=False))
    add("crossed_slopes", regressor(crossed, **slopes), "clerk", "sales", "count")
    add("crossed_logged", regressor(crossed, log_target=True, **plain), "clerk", "amount")
    add("crossed_poisson", regressor(crossed, family="poisson", **slopes), "clerk", "visits")
    add("nested_classifier", classifier(nested, pos_label="high", **plain), "region", "grade")
    precise = regressor(crossed, weight_kind="precision", **plain)
    add("crossed_precision", precise, "clerk", "sales", "hours")

    few = _rows(table[:80], "region price size", "sales")
    svr = tw.MultiTaskSVR("region", coupling=0.1, gamma=0.1, C=1.0, epsilon=0.1)
    members = [("additive", regressor("region", **plain)), ("svr", svr)]
    return cases | {
        "svr": (svr, few),
        "backfit": (tw.BackfitRegressor("region", smoother=svr), few),
        "blend": (tw.BlendRegressor(members, "region", cv=2), few),
    }


def _paths(table):
    quantiles, costs, few = tw.QuantilePathRegressor, tw.CostPathClassifier, table[:100]
    numbers, classes = (_rows(few, "price size hours", name) for name in ("sales", "grade"))
    by_shop, fixed = _rows(few, "shop price size", "sales"), {"alpha": 1.0, "basis": "linear"}
    additive = tw.AdditiveRegressor("shop", smooth=[], varying=[])
    given = tw.AdditiveClassifier("shop", smooth=[], varying=[])
    return {
        "quantiles_default": (quantiles(), _rows(few, "price size hours day", "sales", "count")),
        "quantiles_trees": (quantiles(location="trees", cv=2), numbers),
        "quantiles_counts": (quantiles(cv=2), _rows(table, "price size", "wins")),
        "quantiles_logged": (quantiles(log_target=True, cv=2), _rows(few, "price size", "amount")),
        "quantiles_task": (quantiles(task="shop", cv=2), _rows(few, "shop price", "sales")),
        "quantiles_task_fixed": (quantiles(task="shop", **fixed), by_shop),
        "quantiles_least_squares": (quantiles(alpha=1.0, basis="spline"), numbers),
        "quantiles_given": (quantiles(location=additive, cv=2, **fixed), by_shop),
        "quantiles_exact": (quantiles(location=None, noncrossing=False, **fixed), numbers),
        "costs_default": (costs(), _rows(few, "price size hours day", "grade", "count")),
        "costs_trees": (costs(first_stage="trees", pos_label="high", cv=2), classes),
        "costs_given": (costs(first_stage=given, cv=2), _rows(table, "shop price", "grade")),
        "costs_exact": (costs(first_stage=None, **fixed), classes),
        "costs_kernel": (costs(alpha=1.0, basis="rbf"), _rows(few[:40], "price", "grade")),
        "general": (tw.ParametricTaskModel(**fixed), numbers),
        "shared_regressor": (tw.SharedFeatureRegressor("shop"), by_shop),
        "shared_classifier": (
            tw.SharedFeatureClassifier("shop", alpha=1.0),
            _rows(table, "shop price size", "grade"),
        ),
    }


def _drift(table):
    regressor, classifier, few = tw.DriftPathRegressor, tw.DriftPathClassifier, table[:100]
    numbers, classes = (_rows(few, "day price size hours", name) for name in ("sales", "grade"))
    zoned = few.assign(day=few["day"].dt.tz_localize("Europe/Berlin"), step=np.arange(100) // 2)
    past, fixed = {"past_only": True, "delay": "2D"}, {"window": "20D", "alpha": 1.0}
    adaptive = past | {"window": "adaptive"}
    return {
        "drift_both_sides": (regressor("day"), numbers),
        "drift_fixed": (regressor("day", **past, **fixed), numbers),
        "drift_fixed_lags": (regressor("day", lags=["7D"], **past, **fixed), numbers),
        "drift_fixed_classes": (classifier("day", **past, **fixed), classes),
        "drift_adaptive": (regressor("day", **adaptive), numbers),
        "drift_adaptive_lags": (regressor("day", lags=["3D", "7D"], **adaptive), numbers),
        "drift_adaptive_classes": (classifier("day", lags=["7D"], **adaptive), classes),
        "drift_tuned_until": (regressor("day", tune_until="2024-03-01", **past), numbers),
        "drift_zoned": (regressor("day", lags=["7D"], **past), _rows(zoned, "day price", "sales")),
        "drift_steps": (
            regressor("step", past_only=True, delay=1, lags=[2]),
            _rows(zoned, "step price", "sales", "count"),
        ),
    }


# These are also saved without their rows.
BARE = """gaussian_default crossed_default poisson_default classifier_plain logged_plain svr
quantiles_default quantiles_task quantiles_exact costs_default costs_kernel shared_regressor
drift_fixed drift_fixed_classes drift_adaptive""".split()  # noqa: SIM905
