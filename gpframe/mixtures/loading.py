"""A saved mixture's arrays, brought up to the present format and checked."""

from typing import Any

import numpy as np

from gpframe.foundation.linalg import Array
from gpframe.mixtures import layout as at
from gpframe.mixtures.base import correlation_of
from gpframe.mixtures.posterior import MixturePosterior


def restore(header: dict[str, Any], arrays: dict[str, Array]) -> MixturePosterior:
    """The posterior that `save` wrote. Compiled loops check no index, so the arrays are checked."""
    (n, width), d = arrays["X"].shape, len(arrays["kept"])
    plain = {"variables": np.full(width, -1), "jitter": np.zeros((n, d)), "originals": np.arange(n)}
    arrays = plain | arrays  # format 1 has none of those
    if "coupling" in arrays:  # the scale off its diagonal, which such a fit did not sample
        scale = arrays.pop("coupling") + np.diag(arrays["theta"][0, 0, at.LKJ + d :])
        arrays |= {"correlations": correlation_of(scale)[None, None], "stride": arrays["thin"]}
        arrays["theta"] = np.insert(arrays["theta"], at.LKJ, np.inf, axis=2)
        arrays["sampled"] = np.insert(arrays["sampled"], at.LKJ, False)
    counted = len(np.unique(np.arange(n)[arrays["originals"]]))
    chains, draws = arrays["n_clusters"].shape
    stored, labels = len(range(0, draws, int(arrays["thin"]))), arrays["partitions"]
    shapes = {
        "theta": (chains, draws, at.MEANS + 2 * d),
        "sampled": (at.MEANS + 2 * d,),
        "variables": (width,),
        "originals": (n,),
        "jitter": (counted, d),
        "partitions": (chains, stored, counted),
        **dict.fromkeys(["lp", "splits_and_merges"], (chains, draws)),
    }
    if width != len(header["schema"].columns) or any(arrays[k].shape != shapes[k] for k in shapes):
        raise IndexError("its arrays do not fit together")
    used = len(range(0, draws, int(arrays["stride"])))
    if arrays["stride"] % arrays["thin"] or arrays["correlations"].shape not in (
        (1, 1, d, d),
        (chains, used, d, d),
    ):
        raise IndexError("its correlations do not fit its draws")
    if not np.isin(arrays["variables"], range(-1, width)).all():
        raise IndexError("its categorical variables are not among its columns")
    counts = arrays["n_clusters"][:, :: int(arrays["thin"])]
    if labels.dtype.kind != "u" or counts.max() > n or np.any(labels.max(axis=2) != counts - 1):
        raise IndexError("its partitions do not have their numbers of clusters")
    return MixturePosterior(header["model"], header["schema"], arrays)
