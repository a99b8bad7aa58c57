"""A stationary kernel on a large lattice that goes round the globe, with a banded precision.

Each ring of latitude is regressed on the whole of the few rings before it. Turning the globe
changes nothing, so along a ring every matrix is circulant: each frequency has a small regression
of its own, and no meridian is special.
"""

import numpy as np
from scipy import fft, sparse

from gpframe.foundation.linalg import Array
from gpframe.kernels import Kernel
from gpframe.kernels.pairs import Pairs
from gpframe.solvers.basis.band import singular
from gpframe.solvers.basis.markov import BandedPrior
from gpframe.solvers.basis.terms import Term


class RingStencils:
    """A symmetric matrix is held as blocks: [i, d, lag] lies between the rings i and i + d.

    A ring's stencil is itself, and then up to `term.depth` earlier ones, the nearest first.
    """

    def __init__(self, term: Term) -> None:
        (rings, size), count = term.shape, term.depth + 1
        ring, apart, lag = np.ogrid[:rings, :count, :size]
        later = np.minimum(ring + apart, rings - 1)
        self.pairs = Pairs(term.nodes, term.nodes, size * ring, size * later + lag)
        # Each entry of a ring's rows of the band, as a place among its blocks; or just past them.
        node, offset = np.ogrid[:size, : count * size]
        self.places = np.minimum((node + offset) // size * size + offset % size, count * size)
        # Each entry of each stencil's matrix, as a choice of one block; or of none, past the edge.
        ring, a, b = np.indices((rings, count, count)).reshape(3, -1)
        (real,) = np.nonzero(ring >= np.maximum(a, b))
        block = (ring - np.maximum(a, b)) * count + np.abs(a - b)
        self.choice = sparse.csr_array((1 + 0 * real, (real, block[real])), (len(a), later.size))
        self.members = np.arange(rings)[:, None] - np.arange(count)

    def gather(self, blocks: Array) -> Array:
        """(rings, frequencies, count, count): each stencil's matrix at each frequency."""
        rings, count, size = blocks.shape
        entries = self.choice @ fft.fft(blocks).real.reshape(-1, size)
        return np.moveaxis(entries.reshape(rings, count, count, size), -1, 1)

    def scatter(self, matrices: Array) -> Array:
        """The transpose of `gather`."""
        rings, size, count, _ = matrices.shape
        blocks = self.choice.T @ np.moveaxis(matrices, 1, -1).reshape(-1, size)
        return fft.fft(blocks).real.reshape(rings, count, size)


class RingPrior(BandedPrior):
    """At each frequency, a ring's row r of R is as in `MarkovPrior`."""

    def __init__(self, kernel: Kernel, term: Term, stencils: RingStencils) -> None:
        super().__init__(kernel, term)
        self.stencils, blocks = stencils, kernel.evaluate(stencils.pairs)
        blocks[:, 0, 0] *= 1 + term.nugget
        absent = (stencils.members < 0)[:, None, None] * np.eye(term.depth + 1)
        self.inverses = np.linalg.inv(stencils.gather(blocks) + absent)
        if not (self.inverses[..., 0, 0] > 0).all():
            raise singular()
        self.r = self.inverses[..., 0] / np.sqrt(self.inverses[..., :1, 0])
        self.log_det = -2 * float(np.log(self.r[..., 0]).sum())

    def add_precision(self, band: Array) -> None:
        rings, size = self.term.shape
        blocks = self.stencils.scatter(self.r[..., None] * self.r[..., None, :]) / size
        blocks[:, 1:] /= 2  # each was counted above the diagonal and below it
        padded = np.pad(blocks.reshape(rings, -1), ((0, 0), (0, 1)))
        for rows, own in zip(np.split(band, rings), padded, strict=True):
            rows += own[self.stencils.places]

    def _transformed(self, vectors: Array) -> tuple[Array, Array]:
        """Each vector's waves on each stencil, and those of R times it."""
        waves = fft.fft(vectors.reshape(-1, *self.term.shape), norm="ortho")
        waves = waves[:, self.stencils.members.clip(0)].mT
        return waves, np.vecdot(self.r, waves)

    def whiten(self, vectors: Array) -> Array:
        return fft.ifft(self._transformed(vectors)[1], norm="ortho").real.reshape(vectors.shape)

    def gradient(self, band: Array, left: Array, right: Array, out: Array) -> None:
        stencils, r, (rings, size) = self.stencils, self.r, self.term.shape
        sums = [np.bincount(stencils.places.ravel(), one.ravel()) for one in np.split(band, rings)]
        blocks = np.array(sums)[:, :-1].reshape(rings, -1, size) / size
        blocks[:, 0, 1:] *= 2  # the band has half of a ring's own block
        totals = np.vecdot(stencils.gather(blocks), r[..., None, :])
        waves, white = self._transformed(np.vstack([left, right]))
        totals += (np.roll(white, len(left), axis=0).conj()[..., None] * waves).real.sum(axis=0) / 2
        totals *= (stencils.members >= 0)[:, None]
        pull = np.vecdot(self.inverses, totals[..., None, :])
        pull -= (np.vecdot(totals, r) + 1)[..., None] * r / 2
        G = stencils.scatter(pull[..., None] * r[..., None, :])
        G[:, 0, 0] *= 1 + self.term.nugget
        self.kernel.differentiate(stencils.pairs)[1](G, out)
