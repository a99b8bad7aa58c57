"""Predictions need far fewer points than the weights do. This chooses how many, and which.

It is kernel quadrature (Huszár and Duvenaud, 2012): a few points get new weights, so that their
averages of some features equal those of all the points. The features are the predictions at a few
inputs, and smooth functions of the parameters, which stand for every other question.
"""

import numpy as np

from gpframe.foundation.linalg import Array, chunks

MOST_COMPONENTS = 32
TOLERANCE = 0.025  # of the features, as a share of the sd of f


def divergence(means: Array, variances: Array, weights: Array) -> float:
    """The mean Kullback–Leibler divergence of one point's prediction from the average of them all.

    Both are (points, inputs). It is about the share by which the sd at one point falls short.
    """
    total = weights @ (variances + np.square(means - weights @ means))
    return 0.5 * float(np.mean(np.log(total) - weights @ np.log(variances)))


def features(means: Array, variances: Array, weights: Array) -> Array:
    """What each point adds to the mean and to the sd of each prediction, as a share of that sd."""
    offsets = means - weights @ means
    squares = variances + offsets**2
    total = weights @ squares
    return np.hstack([offsets / np.sqrt(total), (squares / total - 1) / 2])


def reduce(
    vectors: Array, means: Array, variances: Array, weights: Array, thorough: bool = False
) -> tuple[Array, Array]:
    """The places of the points that stand for them all, and their new weights.

    If `thorough`, it allows twice the points and half the error, which serves the tails better.
    """
    from scipy.optimize import nnls

    gram = _Gram(vectors, means, variances, weights)
    wanted = np.hstack([gram[rows] @ weights for rows in chunks(len(weights), 32)])
    # Each step adds the point that most reduces the error. It is a pivoted Cholesky factorisation.
    error, rest, unexplained = wanted @ weights, wanted.copy(), gram.diagonal.copy()
    factor, gains = np.zeros((MOST_COMPONENTS * (1 + thorough), len(weights))), []
    chosen: list[int] = []
    for row in factor:
        usable = unexplained > 1e-9 * gram.diagonal
        gain = np.where(usable, rest, 0.0) / np.sqrt(np.where(usable, unexplained, 1.0))
        best = int(gain.argmax())
        if chosen and (error < (TOLERANCE / (1 + thorough)) ** 2 or gain[best] <= 0):
            break
        row[:] = (gram[best] - factor[:, best] @ factor) / unexplained[best] ** 0.5
        error -= gain[best] ** 2
        rest -= gain[best] * row
        unexplained -= row**2
        chosen.append(best)
        gains.append(gain[best])
    shares = nnls(factor[: len(chosen), chosen], gains)[0]
    return np.array(chosen)[shares > 0], shares[shares > 0] / shares.sum()


class _Gram:
    """The inner products of the points' features. A constant one makes the weights add up to 1."""

    def __init__(self, vectors: Array, means: Array, variances: Array, weights: Array) -> None:
        centred, ones = vectors - weights @ vectors, np.ones(len(weights))
        covariance = (centred.T * weights) @ centred
        covariance += np.diag(0.05 * covariance.diagonal() + 1e-20)
        white = np.linalg.solve(np.linalg.cholesky(len(covariance) * covariance), centred.T).T
        self.sensitivity = np.clip(divergence(means, variances, weights), 0.0, 0.3)
        predictions = features(means, variances, weights) / means.shape[1] ** 0.5
        linear = (self.sensitivity / 3) ** 0.5 * white
        self.explicit = np.column_stack([10**0.5 * ones, predictions, linear])
        # The smooth features' products are exp(−|a − b|² / 2), and that exponent is left · right.
        halves = -np.square(white).sum(axis=1) / 2
        self.left, self.right = np.c_[white, halves, ones], np.c_[white, ones, halves].T
        self.diagonal = np.square(self.explicit).sum(axis=1) + self.sensitivity

    def __getitem__(self, rows: int | slice) -> Array:
        smooth = np.exp(self.left[rows] @ self.right)
        return self.explicit[rows] @ self.explicit.T + self.sensitivity * smooth
