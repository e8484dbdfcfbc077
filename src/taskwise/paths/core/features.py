"""The basis on which a path is linear."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from ...tables.bases import RBFBasis, SplineBasis
from ...tables.encoding import Encoding, column_name

ALL_ROWS = 256  # up to this many distinct rows, an RBF basis has a centre near each
_KERNEL_RANK = 128
_CURVE_BUDGET = 120  # spline features in all, though each curve may have at least two


@dataclass(frozen=True, eq=False)
class Features:
    """The encoded terms, then each numeric one's curve, then a kernel; or a user's transformer."""

    encoding: Encoding
    linear: bool = True
    curves: tuple[tuple[int, SplineBasis], ...] = ()  # each with the term that it bends
    kernel: RBFBasis | None = None
    transformer: Any = None

    def with_curves(self, x: np.ndarray, weights: np.ndarray) -> Self:
        bending = [
            index
            for index, term in enumerate(self.encoding.terms)
            if term.kind == "numeric" and len(np.unique(x[:, index])) > 2
        ]
        rank = int(np.clip(_CURVE_BUDGET // max(len(bending), 1), 2, 12))
        curves = [(index, SplineBasis.learn(x[:, index], weights, rank=rank)) for index in bending]
        return replace(self, curves=tuple(pair for pair in curves if pair[1].rank))

    def with_kernel(
        self, x: np.ndarray, weights: np.ndarray, sharpness: float, rank: int | None = None
    ) -> Self:
        """Add RBFs whose gamma is ``sharpness`` over the total variance of the terms."""
        variance = np.average((x - np.average(x, 0, weights)) ** 2, 0, weights).sum()
        rank = rank or (ALL_ROWS if len(x) <= ALL_ROWS else _KERNEL_RANK)
        kernel = RBFBasis.learn(x, weights, rank=rank, gamma=sharpness / (variance or 1.0))
        return replace(self, kernel=kernel)

    def with_transformer(self, x: np.ndarray, weights: np.ndarray, transformer: Any) -> Self:
        fitted = clone(transformer)
        weighted = (weights != 1).any() and has_fit_parameter(fitted, "sample_weight")
        fitted.fit(x, **({"sample_weight": weights} if weighted else {}))
        return replace(self, linear=False, transformer=fitted)

    @property
    def kind(self) -> Any:
        """``"linear"``, ``"spline"``, ``"rbf"`` or the fitted transformer."""
        if self.transformer is not None:
            return self.transformer
        return "rbf" if self.kernel is not None else "spline" if self.curves else "linear"

    @property
    def n_linear(self) -> int:
        """How many of the first features are the encoded terms themselves."""
        return len(self.encoding.terms) if self.linear else 0

    def expand(self, x: np.ndarray) -> np.ndarray:
        """Return the features of encoded rows."""
        if self.transformer is not None:
            result = self.transformer.transform(x)
            design = np.asarray(result.toarray() if sparse.issparse(result) else result, float)
            if not np.isfinite(design).all():
                raise ValueError(f"The basis {self.transformer!r} gave NaN or infinite values.")
            return design
        parts = [x] * self.linear + [curve.transform(x[:, index]) for index, curve in self.curves]
        if self.kernel is not None:
            parts.append(self.kernel.transform(x))
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def blocks(self, width: int) -> np.ndarray:
        """Number the features by block: 0 for the terms, then one a curve, then the rest."""
        sizes = [self.n_linear, *(curve.rank for _, curve in self.curves)]
        return np.repeat(np.arange(len(sizes) + 1), [*sizes, width - sum(sizes)])

    def names(self, width: int) -> list[str]:
        terms = self.encoding.terms
        names = [term.name for term in terms[: self.n_linear]]
        for index, curve in self.curves:
            names += [f"{terms[index].name}[curve {part + 1}]" for part in range(curve.rank)]
        stem = "basis" if self.kernel is None else "rbf"
        return names + [f"{stem}[{part + 1}]" for part in range(width - len(names))]

    def columns(self) -> Sequence[str] | None:
        """Name the column behind each feature, unless some features mix columns."""
        if self.kernel is not None or self.transformer is not None:
            return None
        terms = self.encoding.terms
        bent = [terms[index] for index, curve in self.curves for _ in range(curve.rank)]
        return [column_name(term.column) for term in [*terms, *bent]]


def evaluate(design: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Return the fit of each row under one set of coefficients, or under each of several."""
    return design @ coefficients[..., 1:].T + coefficients[..., 0]


def evaluate_each(design: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Return the fit of each row under its own set of coefficients."""
    return coefficients[:, 0] + np.sum(design * coefficients[:, 1:], axis=1)
