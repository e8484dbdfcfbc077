"""The compiled loops: sums over rows by level, and a sparse Cholesky factor with its inverse.

The factor U, with H = Uᵀ U, is held in ``store``. Row j of its sparse part is
``store[begin[j]:end[j]]``, diagonal first, in the ``columns`` at the same positions. The rows
after those are the crossed effects'. Each is dense, from its ``diagonal`` position up to the column
of its ``reach``, and what would fill in beyond that is left out.
"""

import numpy as np

from ..compiling import compiled

_kernel = compiled(nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})


@_kernel
def add_products(
    code: np.ndarray, weight: np.ndarray, left: np.ndarray, right: np.ndarray, blocks: np.ndarray
) -> None:
    """Add each row's weight × left ⊗ right to the block of its code."""
    if left.shape[1] == 1 and right.shape[1] == 1:
        for i in range(len(code)):
            blocks[code[i], 0, 0] += weight[i] * left[i, 0] * right[i, 0]
        return
    for i in range(len(code)):
        at = code[i]
        for a in range(left.shape[1]):
            factor = weight[i] * left[i, a]
            for b in range(right.shape[1]):
                blocks[at, a, b] += factor * right[i, b]


@_kernel
def add_effects(code: np.ndarray, left: np.ndarray, blocks: np.ndarray, total: np.ndarray) -> None:
    """Add left @ the block of its code to each row of ``total``."""
    if blocks.shape[2] == 1:
        for i in range(len(code)):
            for a in range(left.shape[1]):
                total[i, 0] += left[i, a] * blocks[code[i], a, 0]
        return
    for i in range(len(code)):
        at = code[i]
        for a in range(left.shape[1]):
            factor = left[i, a]
            for b in range(blocks.shape[2]):
                total[i, b] += factor * blocks[at, a, b]


@_kernel
def add_forms(
    code: np.ndarray, left: np.ndarray, right: np.ndarray, blocks: np.ndarray, total: np.ndarray
) -> None:
    """Add left @ the block of its code @ right to each entry of ``total``."""
    for i in range(len(code)):
        at, form = code[i], 0.0
        for a in range(left.shape[1]):
            inner = 0.0
            for b in range(right.shape[1]):
                inner += blocks[at, a, b] * right[i, b]
            form += left[i, a] * inner
        total[i] += form


@_kernel
def multiply(matrix: np.ndarray, blocks: np.ndarray, result: np.ndarray) -> None:
    """Add matrix @ each block to ``result``. Zeros in the matrix cost next to nothing."""
    for at in range(len(blocks)):
        for a in range(matrix.shape[0]):
            for c in range(matrix.shape[1]):
                factor = matrix[a, c]
                if factor != 0:
                    for b in range(blocks.shape[2]):
                        result[at, a, b] += factor * blocks[at, c, b]


@_kernel
def sandwich(left: np.ndarray, blocks: np.ndarray, right: np.ndarray, result: np.ndarray) -> None:
    """Add left @ each block @ right.T to ``result``, skipping the zeros of both."""
    m, rows, columns = blocks.shape
    half = np.empty((columns, rows))
    for at in range(m):
        half[:] = 0.0
        for a in range(rows):
            for c in range(rows):
                if left[a, c] != 0:
                    for b in range(columns):
                        half[b, a] += left[a, c] * blocks[at, c, b]
        for b in range(columns):
            for c in range(columns):
                if right[b, c] != 0:
                    for a in range(rows):
                        result[at, a, b] += right[b, c] * half[c, a]


@_kernel
def add_traces(
    first: np.ndarray, second: np.ndarray, left: np.ndarray, right: np.ndarray, total: np.ndarray
) -> None:
    """Sum A[a, c] B[b, d] + A[a, d] B[b, c] over blocks A and B, for entries (a, b) and (c, d)."""
    for at in range(len(first)):
        for j in range(len(left)):
            a, b = left[j, 0], left[j, 1]
            for k in range(len(right)):
                c, d = right[k, 0], right[k, 1]
                total[j, k] += first[at, a, c] * second[at, b, d]
                total[j, k] += first[at, a, d] * second[at, b, c]


@_kernel
def factorise(
    begin: np.ndarray,
    end: np.ndarray,
    columns: np.ndarray,
    diagonal: np.ndarray,
    reach: np.ndarray,
    store: np.ndarray,
    least_pivot: float,
) -> None:
    """Eliminate the sparse rows in place."""
    for j in range(len(begin)):
        pivot = np.sqrt(max(store[begin[j]], least_pivot))
        store[begin[j]] = pivot
        for a in range(begin[j] + 1, end[j]):
            store[a] /= pivot
        for a in range(begin[j] + 1, end[j]):
            row, factor = columns[a], store[a]
            at = diagonal[row]
            if row >= len(begin):
                limit = reach[row - len(begin)]
                for b in range(a, end[j]):
                    if columns[b] >= limit:
                        break
                    store[at + columns[b] - row] -= factor * store[b]
            elif end[row] - at == end[j] - a:  # the same columns, so the loop can be vectorised
                target, source = store[at : end[row]], store[a : end[j]]
                for b in range(len(source)):
                    target[b] -= factor * source[b]
            else:
                for b in range(a, end[j]):
                    while columns[at] < columns[b]:
                        at += 1
                    store[at] -= factor * store[b]


@_kernel
def invert(
    begin: np.ndarray,
    end: np.ndarray,
    columns: np.ndarray,
    diagonal: np.ndarray,
    reach: np.ndarray,
    store: np.ndarray,
    inverse: np.ndarray,
) -> None:
    """Takahashi's recursion: H⁻¹ at the factor's own positions, given its crossed rows."""
    for j in range(len(begin) - 1, -1, -1):
        pivot = store[begin[j]]
        for a in range(begin[j] + 1, end[j]):
            row, factor = columns[a], store[a] / pivot
            at = start = diagonal[row]
            total = store[a] * inverse[at]
            is_alike = row < len(begin) and end[row] - at == end[j] - a
            if is_alike:
                known, source = inverse[at + 1 : end[row]], store[a + 1 : end[j]]
                target = inverse[a + 1 : end[j]]
                for b in range(len(source)):
                    total += source[b] * known[b]
                    target[b] -= factor * known[b]
            for b in range(end[j] if is_alike else a + 1, end[j]):
                if row >= len(begin):
                    if columns[b] >= reach[row - len(begin)]:
                        break
                    at = start + columns[b] - row
                else:
                    while columns[at] < columns[b]:
                        at += 1
                total += store[b] * inverse[at]
                inverse[b] -= factor * inverse[at]
            inverse[a] -= total / pivot
        total = 1 / pivot
        for a in range(begin[j] + 1, end[j]):
            total -= store[a] * inverse[a]
        inverse[begin[j]] = total / pivot


@_kernel
def forward(
    begin: np.ndarray, end: np.ndarray, columns: np.ndarray, store: np.ndarray, rhs: np.ndarray
) -> None:
    """The sparse rows' part of solving Uᵀ x = rhs, in place."""
    for j in range(len(begin)):
        source, scale = rhs[j], 1 / store[begin[j]]
        for k in range(len(source)):
            source[k] *= scale
        for a in range(begin[j] + 1, end[j]):
            target, factor = rhs[columns[a]], store[a]
            for k in range(len(source)):
                target[k] -= factor * source[k]


@_kernel
def backward(
    begin: np.ndarray, end: np.ndarray, columns: np.ndarray, store: np.ndarray, rhs: np.ndarray
) -> None:
    """The sparse rows' part of solving U x = rhs, in place."""
    for j in range(len(begin) - 1, -1, -1):
        target, scale = rhs[j], 1 / store[begin[j]]
        for a in range(begin[j] + 1, end[j]):
            source, factor = rhs[columns[a]], store[a]
            for k in range(len(target)):
                target[k] -= factor * source[k]
        for k in range(len(target)):
            target[k] *= scale


@_kernel
def subtract_fill(
    begin: np.ndarray,
    end: np.ndarray,
    columns: np.ndarray,
    store: np.ndarray,
    x: np.ndarray,
    total: np.ndarray,
) -> None:
    """Subtract Cᵀ C x from ``total``, where C is the sparse rows' part in the crossed columns."""
    n, width = len(begin), x.shape[1]
    image = np.empty(width)
    for j in range(n):
        first = begin[j]
        while first < end[j] and columns[first] < n:
            first += 1
        if width == 1:
            value = 0.0
            for a in range(first, end[j]):
                value += store[a] * x[np.uintp(columns[a] - n), 0]
            for a in range(first, end[j]):
                total[np.uintp(columns[a] - n), 0] -= store[a] * value
            continue
        image[:] = 0.0
        for a in range(first, end[j]):
            row, factor = np.uintp(columns[a] - n), store[a]
            for k in range(width):
                image[k] += factor * x[row, k]
        for a in range(first, end[j]):
            row, factor = np.uintp(columns[a] - n), store[a]
            for k in range(width):
                total[row, k] -= factor * image[k]


@_kernel
def add_pair_products(
    levels: np.ndarray, left: np.ndarray, right: np.ndarray, signs: np.ndarray, blocks: np.ndarray
) -> None:
    """Add left[l] @ diag(signs) @ right[l′].T to the block of each pair of levels l and l′."""
    for at in range(len(blocks)):
        first, second = np.uintp(levels[0, at]), np.uintp(levels[1, at])
        for a in range(left.shape[1]):
            for b in range(right.shape[1]):
                total = 0.0
                for k in range(len(signs)):
                    total += signs[k] * left[first, a, k] * right[second, b, k]
                blocks[at, a, b] += total


@_kernel
def add_scaled(scale: np.ndarray, columns: np.ndarray, total: np.ndarray) -> None:
    """Add each of the columns, times its own scale, to ``total``."""
    for i in range(len(columns)):
        for k in range(len(scale)):
            total[i, k] += scale[k] * columns[i, k]
