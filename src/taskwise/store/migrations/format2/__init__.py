"""Opens files of format 2, whose records are today's but for those listed here."""

from collections.abc import Callable
from typing import Any

from ...decoding import Decoder
from . import drift, grouped, paths, tables

# Each function takes a record's old fields by name, and returns today's value.
_RECORDS: dict[str, Callable[..., Any]] = {
    **drift.RECORDS,
    **grouped.RECORDS,
    **paths.RECORDS,
    **tables.RECORDS,
}


class Format2Decoder(Decoder):
    def record(self, name: str, fields: dict[str, Any]) -> Any:
        return _RECORDS[name](**fields) if name in _RECORDS else super().record(name, fields)
