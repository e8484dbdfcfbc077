"""The written schema of one kind of value in a model file."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Record(NamedTuple):
    """Which class a record stands for, and its fields.

    The names are part of the file format. ``"file_name:attribute"`` keeps a name in the file when
    the attribute has been renamed. A field added after a release needs a default in its class.
    """

    kind: type
    fields: str  # names, with spaces between
    rows: str = ""  # further fields, which hold training rows and are None without them
    # For a file without rows: the value less whatever else would give rows away. It raises
    # `needs_rows` if the value cannot predict without them.
    without_rows: Callable[[Any], Any] = lambda value: value
    in_memory: Callable[[Any], Any] = lambda value: value  # fetches any part that is on a cluster

    def attributes(self) -> dict[str, str]:
        """The attribute behind each name in the file."""
        pairs = (name.partition(":") for name in f"{self.fields} {self.rows}".split())
        return {name: attribute or name for name, _, attribute in pairs}

    def read(self, value: Any, *, rows: bool) -> dict[str, Any]:
        value = self.in_memory(value if rows else self.without_rows(value))
        left_out = [] if rows else [name.partition(":")[0] for name in self.rows.split()]
        return {
            name: None if name in left_out else getattr(value, attribute)
            for name, attribute in self.attributes().items()
        }


def needs_rows(reason: str, remedy: str) -> ValueError:
    return ValueError(
        f"This model cannot be saved without its rows: {reason}. Save it with them, or {remedy}."
    )
