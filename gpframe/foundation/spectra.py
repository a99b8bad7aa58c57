"""Which frequencies a signal holds along a column, for inputs at any spacing."""

import numpy as np
from scipy import fft

from gpframe.foundation.linalg import Array

OVERSAMPLING = 8  # frequencies for each cycle over the span, and bins in the shortest period
MOST_CYCLES = 2**17
CYCLES_A_ROW = 20  # up to which an irregular design is searched,
LEAST_CYCLES = 10_000  # though never fewer than this over its span
PAIR_BANDS, MOST_WAVES = 4, 1000  # cosines of each column whose products are tried; of all columns
ALIASED = 0.95  # the height of the spectral window at which a design counts as a lattice


def _transform(x: Array, values: Array, cycles: float) -> tuple[Array, Array]:
    """Frequencies up to this many cycles over the span, and Σ values exp(−iωx) at each.

    Binning x on a fine grid makes that one FFT (Press and Rybicki, 1989).
    """
    span, bins = float(np.ptp(x)), fft.next_fast_len(int(OVERSAMPLING * cycles) + 64, real=True)
    binned = np.bincount(np.round((x - x.min()) * (bins / span)).astype(int), values)
    binned = binned.astype(np.float32)
    sums = fft.rfft(binned, OVERSAMPLING * bins)[: int(OVERSAMPLING * cycles) + 2]
    return np.arange(len(sums)) / (OVERSAMPLING * span), sums.astype(complex)


def shortest_period(times: Array) -> float:
    """For sorted, distinct times: two steps if they lie near a lattice, and otherwise much less."""
    some, gap, span = times[:200], float(np.median(np.diff(times))), float(np.ptp(times))
    finest = max(min(gap / CYCLES_A_ROW, span / LEAST_CYCLES), span / MOST_CYCLES)
    cycles = min(2 * np.ptp(some) / finest, MOST_CYCLES / 16)
    frequencies, window = _transform(some, np.ones(len(some)), 1.5 * cycles)
    repeats = (np.abs(window) > ALIASED * len(some)) & (frequencies * gap > 0.5)
    return max(finest, 2 / frequencies[repeats.argmax()] * 0.99) if repeats.any() else finest


def periodogram_peaks(
    x: Array, signal: Array, shortest: float, longest: float
) -> tuple[Array, Array]:
    """The periods at the peaks, the highest first, and each one's gain in nats (Scargle, 1982)."""
    signal, count = signal - signal.mean(), len(x)
    cycles = min(np.ptp(x) / shortest, MOST_CYCLES, max(CYCLES_A_ROW * count, LEAST_CYCLES))
    signal /= np.abs(signal).max() or 1.0  # so that single precision serves
    frequencies, sums = _transform(x, signal, cycles)
    explained = 2 * np.abs(sums) ** 2 / (count * (signal @ signal or 1.0))
    is_peak = (explained[1:-1] > explained[:-2]) & (explained[1:-1] >= explained[2:])
    peaks = 1 + np.flatnonzero(is_peak & (frequencies[1:-1] * longest >= 1))
    peaks = peaks[np.argsort(-explained[peaks])]
    # A parabola through three frequencies finds the top between them.
    before, at, after = (explained[peaks + step] for step in (-1, 0, 1))
    tops = peaks + 0.5 * (before - after) / (before - 2 * at + after)
    return 1 / (tops * frequencies[1]), -count / 2 * np.log1p(-np.minimum(at, 0.99))


class RankSpectra:
    """The cosine transform of a signal in the order of each column, which ignores their spacing."""

    def __init__(self, X: Array) -> None:
        self.order = np.argsort(X, axis=0, kind="stable")
        ordered = np.take_along_axis(X, self.order, axis=0)
        self.most = np.minimum((ordered[1:] != ordered[:-1]).sum(axis=0), len(X) // 3)
        self.widths = 2 * (ordered[3 * len(X) // 4] - ordered[len(X) // 4])
        self.widths = np.where(self.widths > 0, self.widths, ordered[-1] - ordered[0])

    def strongest(self, signal: Array) -> tuple[int, float, float, Array]:
        """Find the column along which the signal has the most power at low frequencies.

        Returns the column, the gain in log likelihood over white noise from giving those
        frequencies a variance of their own, their median, and the signal without them.
        """
        spectra, count = fft.dct(signal[self.order], axis=0, norm="ortho"), len(signal) - 1
        energy = np.cumsum(np.square(spectra[1:]), axis=0)
        bands = np.arange(1, count // 3 + 2)[:, None]
        gains = _gains(energy[: len(bands)] / (energy[-1] + 1e-300), bands, count)
        gains = np.where(bands <= self.most, gains, 0.0)
        band, column = np.unravel_index(gains.argmax(), gains.shape)
        kept, rest = spectra[:, column], np.empty(len(signal))
        kept[: band + 2] = 0.0
        rest[self.order[:, column]] = fft.idct(kept, norm="ortho")
        middle = np.searchsorted(energy[:, column], energy[band, column] / 2)
        frequency = np.pi * (middle + 1) / (self.widths[column] or np.inf)
        return int(column), float(gains[band, column]), float(frequency), rest

    def strongest_pair(self, signal: Array) -> tuple[list[int], float, Array]:
        """Find the two columns whose low cosines, multiplied together, hold the most of the signal.

        Returns the columns, the gain as in `strongest`, and each one's frequency.
        """
        (count, width), signal = self.order.shape, signal - signal.mean()
        orders = np.arange(1, 1 + np.clip(min(MOST_WAVES // width, count**0.5 // 2), 1, PAIR_BANDS))
        angles = np.pi * (np.argsort(self.order, axis=0) + 0.5) / count
        waves = np.cos(angles[..., None] * orders) * (orders <= self.most[:, None])
        waves = waves.reshape(count, -1)
        powers = np.square((waves.T * signal) @ waves) * 4 / (count * (signal @ signal) + 1e-300)
        powers = powers.reshape(width, len(orders), width, len(orders)).swapaxes(1, 2)
        shares = powers.cumsum(axis=2).cumsum(axis=3).diagonal(0, 2, 3)
        gains = _gains(shares, orders**2, count - 1) * np.tri(width, k=-1)[..., None]
        *pair, band = map(int, np.unravel_index(gains.argmax(), gains.shape))
        own = powers[*pair, : band + 1, : band + 1] + 1e-300
        means = np.array([own.sum(axis=1), own.sum(axis=0)]) @ orders[: band + 1] / own.sum()
        return pair, float(gains.max()), np.pi * means / (self.widths[pair] + 1e-300)


def _gains(shares: Array, bands: Array, count: int) -> Array:
    """In nats, from a variance of their own for `bands` of `count` terms that hold these shares."""
    shares = np.clip(shares, bands / count, 1 - 1e-12)
    inside, outside = shares * count / bands, (1 - shares) * count / (count - bands)
    return -(bands * np.log(inside) + (count - bands) * np.log(outside)) / 2
