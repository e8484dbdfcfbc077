"""Decisions between two classes, at every balance of the costs of the two errors."""
