"""Held-out scores of varying noise on six real tables, beside hetGPy and mgcv's `gaulss`.

It prints the table of docs/outcomes.md. The peers need hetGPy, and R with mgcv.
"""

import io
import subprocess
import warnings
from functools import partial

import numpy as np
import pandas as pd
from pages import markdown
from scipy import stats
from tables import read_r

from gpframe import Model, datasets
from gpframe.kernels import Matern52
from gpframe.likelihoods import Gaussian

FOLDS = 5
TABLES = {
    "motorcycle": (datasets.motorcycle, "acceleration", ["time"]),
    "wages": (datasets.wages, "log_wage", ["age"]),
    "MASS::GAGurine": (lambda: read_r("MASS", "GAGurine"), "GAG", ["Age"]),
    "quantreg::engel": (lambda: read_r("quantreg", "engel"), "foodexp", ["income"]),
    "airquality": (lambda: read_r("datasets", "airquality"), "Ozone", ["Temp", "Wind"]),
    "MASS::Boston": (lambda: read_r("MASS", "Boston"), "medv", ["lstat", "rm"]),
}
GAULSS = """
suppressMessages(library(mgcv)); rows <- read.csv(file("stdin"))
smooths <- paste0("s(", grep("^x", names(rows), value=TRUE), ", k=%d)", collapse="+")
terms <- function(k) gsub("%d", k, smooths)
formulas <- list(as.formula(paste("y ~", terms(20))), as.formula(paste("~", terms(10))))
fit <- gam(formulas, data=rows[rows$train == 1, ], family=gaulss())
write.csv(predict(fit, rows[rows$train == 0, ], type="response"), row.names=FALSE)
"""


def with_gpframe(X, y, Z, truth, noise_sd=Matern52()):  # noqa: B008 (it is immutable)
    return Model(Matern52(), Gaussian(noise_sd)).fit(X, y).predictive(Z).log_density(truth)


def with_hetgpy(X, y, Z, truth):
    from hetgpy import hetGP

    model = hetGP()
    model.mle(X, y, covtype="Matern5_2", maxit=100)
    found = model.predict(Z)
    return stats.norm.logpdf(truth, found["mean"], np.sqrt(found["sd2"] + found["nugs"]))


def with_gaulss(X, y, Z, truth):
    rows = pd.DataFrame(np.vstack([X, Z])).add_prefix("x")
    rows = rows.assign(y=np.append(y, truth), train=1 * (np.arange(len(rows)) < len(X)))
    options = {"input": rows.to_csv(index=False), "capture_output": True, "text": True}
    done = subprocess.run(["Rscript", "-e", GAULSS], check=True, **options)
    mean, precision = pd.read_csv(io.StringIO(done.stdout)).to_numpy().T
    return stats.norm.logpdf(truth, mean, 1 / precision)


def splits(name):
    read, outcome, columns = TABLES[name]
    table = read()[[outcome, *columns]].dropna().to_numpy(float)
    y, X = stats.zscore(table[:, 0]), (table[:, 1:] - table[:, 1:].min(0)) / np.ptp(table[:, 1:], 0)
    folds = np.random.default_rng(0).permutation(len(y)) % FOLDS
    return [(X[folds != k], y[folds != k], X[folds == k], y[folds == k]) for k in range(FOLDS)]


def row(name):
    each = ([method(*split) for split in splits(name)] for method in METHODS.values())
    return name, *(f"{np.concatenate(scores).mean():.3f}" for scores in each)


METHODS = {"Varying": with_gpframe, "Constant": partial(with_gpframe, noise_sd=None)}
METHODS |= {"hetGPy": with_hetgpy, "`gaulss`": with_gaulss}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(markdown(["Table", *METHODS], map(row, TABLES)))
