"""What taskwise asks of an estimator that may come from another library."""

from typing import Any, Protocol, Self

import numpy as np


class Learner(Protocol):
    def fit(self, X: Any, y: Any, **options: Any) -> Self: ...

    def predict(self, X: Any) -> Any: ...

    def get_params(self, deep: bool = True) -> dict[str, Any]: ...


class Classifier(Learner, Protocol):
    @property
    def classes_(self) -> np.ndarray: ...

    def predict_proba(self, X: Any) -> Any: ...
