"""Figures of models and posteriors. Each function takes an `ax`, or makes one, and returns it."""

from gpframe.plots.curves import bands, draws, effects
from gpframe.plots.diagnostics import calibration, residuals
from gpframe.plots.estimates import coefficients
from gpframe.plots.maps import mean_map, probability_map, variance_map
from gpframe.plots.mixtures import clusters, coclustering, density, geweke, table_sizes
from gpframe.plots.sampled import marginal, traces
from gpframe.plots.terms import part, parts

__all__ = [
    "bands",
    "calibration",
    "clusters",
    "coclustering",
    "coefficients",
    "density",
    "draws",
    "effects",
    "geweke",
    "marginal",
    "mean_map",
    "part",
    "parts",
    "probability_map",
    "residuals",
    "table_sizes",
    "traces",
    "variance_map",
]
