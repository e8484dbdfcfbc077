"""The additive model's records of format 1, under today's field names."""

from typing import Any

_FIELDS = {"gaussian_posterior", "gaussian_variances"}


def migrate_record(name: str, fields: dict[str, Any]) -> dict[str, Any]:
    """The nodes of a record's fields, given its class."""
    if name in _FIELDS:
        return {key.replace("own", "random"): node for key, node in fields.items()}
    if name != "additive_design" or "own" not in fields:
        return fields
    (_, linear, *smooth), (_, *random) = fields["shared"]["items"], fields["own"]["items"]

    def every(parts: list[Any], kind: str) -> dict[str, Any]:
        return {"type": "tuple", "items": [at for at in parts if at["fields"]["kind"] == kind]}

    def single(parts: list[Any], kind: str) -> Any:
        return next(iter(every(parts, kind)["items"]), None)

    return {
        "linear": linear,
        "trends": single(smooth, "linear"),
        "curves": every(smooth, "curve"),
        "kernel": single(smooth, "kernel"),
        "random_slopes": every(random, "linear"),
        "task_kernel": single(random, "kernel"),
        "task_curves": every(random, "curve"),
    }
