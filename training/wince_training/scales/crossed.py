"""The linear algebra of two crossed random effects, which the ICC and the ordinal model share."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from wince.geometry import FloatArray


class CrossedDesign:
    """The design matrix Z of two factors. `first` may have thousands of levels, and `second` few.

    A vector of effects has shape (sum(level_counts),), in units of its factor's standard deviation in `stds`.
    """

    def __init__(self, first: ArrayLike, second: ArrayLike) -> None:
        self.first, self.second = (np.unique(levels, return_inverse=True)[1] for levels in (first, second))
        self.level_counts = int(self.first.max()) + 1, int(self.second.max()) + 1

    def multiply(self, effects: FloatArray, stds: Sequence[float]) -> FloatArray:
        """Return Z @ `effects`: the sum of each row's two effects, shape (row_count,)."""
        return np.asarray(stds[0] * effects[self.first] + stds[1] * effects[self.level_counts[0] + self.second])

    def multiply_transposed(self, values: FloatArray, stds: Sequence[float]) -> FloatArray:
        """Return Z' @ `values`, for `values` of shape (row_count,)."""
        return np.concatenate([stds[0] * np.bincount(self.first, values), stds[1] * np.bincount(self.second, values)])

    def solve_system(self, weights: FloatArray, stds: Sequence[float], rhs: FloatArray) -> tuple[FloatArray, float]:
        """Solve (I + Z'WZ) x = `rhs`, where W is diag(`weights`). Return x and the matrix's log-determinant.

        The first factor's block is diagonal, so only its Schur complement is factorised.
        """
        first_count, second_count = self.level_counts
        counts = np.bincount(self.first * second_count + self.second, weights, first_count * second_count)
        counts = counts.reshape(self.level_counts)
        diagonal, cross = 1 + stds[0] ** 2 * counts.sum(1), stds[0] * stds[1] * counts
        complement = np.diag(1 + stds[1] ** 2 * counts.sum(0)) - (cross.T / diagonal) @ cross
        tail = np.linalg.solve(complement, rhs[first_count:] - cross.T @ (rhs[:first_count] / diagonal))
        solution = np.concatenate([(rhs[:first_count] - cross @ tail) / diagonal, tail])
        return solution, float(np.log(diagonal).sum() + np.linalg.slogdet(complement)[1])
