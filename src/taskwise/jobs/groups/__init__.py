"""The job for rows in groups: how well the model predicts, what matters, and who stands out."""

from .job import group_findings

__all__ = ["group_findings"]
