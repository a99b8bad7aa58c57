"""On many rows the posterior is nearly normal at each mode, and a few points describe it."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from gpframe.foundation.linalg import LOG_2PI, Array
from gpframe.foundation.sequences import halton
from gpframe.inference.averaging.coordinates import Coordinates
from gpframe.inference.averaging.importance import Sample, weighed
from gpframe.inference.space import Space
from gpframe.samplers.target import Mode

MOST_PAIRS = 4
DRAWS = 256  # pairs, from which the parameters' intervals are read


def sigma_points(coordinates: Coordinates, modes: Sequence[Mode]) -> tuple[Sample, Array]:
    """Pairs of points √d sds to either side of each mode, and their weights were it normal.

    With a pair on every axis they integrate any cubic exactly (Stroud, 1971). Beyond four axes, the
    pairs lie along four mixtures of them. The heaviest mode itself comes first, with no weight.
    """
    size, axes = len(modes[0].centre), np.eye(len(modes[0].centre))
    if size > MOST_PAIRS:
        axes = np.linalg.qr(special.ndtri(halton(size, MOST_PAIRS)))[0].T
    steps = size**0.5 * np.vstack([axes, -axes])
    positions = np.vstack([modes[0].centre, *(mode.centre + steps @ mode.root.T for mode in modes)])
    log_normal = -0.5 * size * (1 + LOG_2PI) - math.log(len(modes))
    log_proposal = np.repeat([log_normal - np.linalg.slogdet(m.root)[1] for m in modes], len(steps))
    found, jacobian = coordinates(positions)
    _, weights, log_mass = weighed(
        found.take(np.arange(1, len(positions))), log_proposal - jacobian[1:]
    )
    nominal = np.repeat(special.softmax([mode.log_mass for mode in modes]), len(steps)) / len(steps)
    return Sample(found, np.append(0.0, weights), log_mass), np.append(0.0, nominal)


def draws_around(space: Space, modes: Sequence[Mode], points: Sample, nominal: Array) -> Array:
    """Vectors drawn from the modes' normals, and moved by the skew that the points show."""
    centres, roots, log_masses = map(np.array, zip(*modes, strict=True))
    size = centres.shape[1]
    uniform = halton(DRAWS, size + 1)
    parts = np.searchsorted(np.cumsum(special.softmax(log_masses))[:-1], uniform[:, -1])
    steps = np.einsum("nij,nj->ni", roots[parts], special.ndtri(uniform[:, :-1]))
    skew = (points.weights - nominal) @ points.found.vectors * min(1, MOST_PAIRS / size)
    draws = space.vector(np.vstack([centres[parts] + steps, centres[parts] - steps]))[0]
    return np.clip(draws + skew, *space.inside)
