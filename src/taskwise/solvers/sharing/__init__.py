"""Learning the representation D that all tasks share, with a certificate of optimality."""

from .learn import Learned, explore, learn_representation
from .tasks import Tasks, path_tasks

__all__ = ["Learned", "Tasks", "explore", "learn_representation", "path_tasks"]
