"""Notes that are worked out when they are first read."""

from collections.abc import Callable
from typing import Any

Notes = tuple[str, ...]


class DeferredNotes:
    """Saving, copying and pickling read them, so whatever the work holds is never passed on."""

    _fields = ("notes",)  # as a model file has it

    def __init__(self, notes: Notes | Callable[[], Notes] = ()) -> None:
        self._notes = notes

    @property
    def notes(self) -> Notes:
        if callable(notes := self._notes):
            notes = self._notes = notes()
        return notes

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.notes,)
