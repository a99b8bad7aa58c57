"""Every public call.

Each cell gives gpframe's time, then how many times faster that is than the fastest peer, in bold
if it is under 2. The data are simulated, and nothing was tuned on them: *wide* has 30 columns and a
Matérn-5/2 kernel, *clustered* has two columns in clumps and an SE kernel, and *series* has one
column and a sum of five kernels. The usual size is 150 rows, and 50 under MCMC. Predictions are at
200 new points. Other solvers and the mixtures have sections of their own.

- **First call** is at the usual size, in a new process that has only NumPy and SciPy's core, and
  includes the imports and the fit on both sides. **Busy** is at ten times the usual size, while
  another process keeps one core busy.
- Peers keep to one BLAS thread, which is their faster setting, except at ten times the usual size
  on an idle machine. Their fits start at sensible values and make one ascent, and are stopped after
  10 s. gpframe's make all their starts, and may predict held-out rows no more than 0.1 nats worse.
  The series is not fitted at ten times the size, where no peer ends in time to give a useful bound.
- Other calls have fixed parameters, and answers must agree to 1e-4, or to 0.01 where a peer
  iterates or approximates. Random draws, plots and GPy's simulated quantiles are not compared.
  Peers update by refitting, and save by pickle. Plots are timed until they are rendered.
- Under MCMC a fit is scored in effective draws a second, as [below](#fully-bayesian-regression),
  where 500 rows are timed too. The other peers are loops over gpframe's own 4,000 draws (200 at
  500 rows), in SciPy or jitted with tinygp.
"""

import time
import warnings
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import inputs
from harness import ONE_THREAD, Case, Contender, close, main
from libraries import Estimators, Gpframe, GPy, Setting, Sklearn
from loops import Arviz, Sampled, Scipy, Tinygp

COLUMNS = {"few": "20 rows", "usual": "Usual", "large": "Ten times", "first": "First call"}
COLUMNS |= {"busy": "Busy"}
PEERS = {
    Sklearn: ("scikit-learn", ["scikit-learn"]),
    GPy: ("GPy", ["GPy"]),
    Scipy: ("SciPy", []),
    Tinygp: ("tinygp", ["tinygp", "jax"]),
    Arviz: ("ArviZ", ["arviz"]),
}
SIZES = "few usual large"
LIMITS = {  # what holds a call under 2×, where it is
    "fit": "a fit screens many starts and ascends from several, where a peer makes one ascent.",
    "evidence matrix prior update": "on few rows, reading the inputs and tying the parameters to "
    "them cost more than the algebra.",
    "mean sd interval log_density covariance draws part derivative probability quantiles": "on "
    "few rows the time is Python's overhead. On many, both sides make the same triangular solve.",
    "save": "the file is flushed to disk before it replaces an old one, and a pickle is not.",
    "load": "the file holds no factor, so that it stays small, and the factor is computed again.",
    "bands map traces": "nearly all the time is Matplotlib's.",
}
EACH_DRAW = (
    "each draw needs its own kernel matrix and factor, so one core does no better than a bare "
    "loop, and with few rows Python's overhead for each draw counts too."
)
BOTH, LOOPS = (Sklearn, GPy), (Scipy, Tinygp)


class Row(NamedTuple):
    title: str
    call: str
    setting: Setting
    peers: tuple[type, ...]
    columns: str = SIZES


wide, clustered, series = Setting("wide"), Setting("clustered"), Setting("series")
regressor = Setting("clustered", interface="GPRegressor")
classifier = Setting("clustered", "Laplace", "labels", "GPClassifier")
counts, probit = Setting("series", "Laplace", "counts"), Setting("wide", "EP", "labels")
sampled, latent = Setting("clustered", "MCMC"), Setting("clustered", "MCMC", "labels")

ROWS = [
    Row("fit", "fit", wide, BOTH, f"{SIZES} first"),
    Row("fit", "fit", series._replace(interface="pandas"), BOTH, "few usual"),
    Row("fit", "fit", regressor, BOTH, f"{SIZES} first busy"),
    Row("fit, parameters fixed", "evidence", wide, (Sklearn,), f"{SIZES} busy"),
    Row("the kernel's matrix", "matrix", series, (Sklearn,)),
    Row("prior draws", "prior", series, (Sklearn,), f"{SIZES} first"),
    Row("mean", "mean", wide._replace(interface="pandas"), BOTH),
    Row("sd", "sd", regressor, BOTH),
    Row("interval", "interval", series, BOTH, f"{SIZES} first busy"),
    Row("log density", "log_density", wide._replace(interface="Polars"), BOTH),
    Row("covariance", "covariance", clustered, BOTH),
    Row("joint draws", "draws", series, BOTH, f"{SIZES} busy"),
    Row("update, 10 rows", "update", wide, (Sklearn,)),
    Row("fixed fit and loo", "loo", clustered, (GPy,), f"{SIZES} busy"),
    Row("a part's sd", "part", series, (GPy,)),
    Row("derivative", "derivative", clustered, (GPy,)),
    Row("save", "save", wide, (Sklearn,)),
    Row("load and predict", "load", wide, (Sklearn,)),
    Row("plot of bands", "bands", series, (Sklearn,), f"{SIZES} first"),
    Row("map", "map", clustered, (Sklearn,)),
    Row("fit", "fit", classifier, (Sklearn,), f"{SIZES} first"),
    Row("probabilities", "probability", classifier._replace(data="wide"), (Sklearn,)),
    Row(
        "update, 10 rows",
        "update",
        Setting("clustered", "Laplace", "labels"),
        (Sklearn,),
        f"{SIZES} busy",
    ),
    Row("quantiles of counts", "quantiles", counts, (GPy,)),
    Row("fit", "fit", probit._replace(data="clustered"), (GPy,), f"{SIZES} first"),
    Row("probabilities", "mean", probit, (GPy,)),
    Row("update, 10 rows", "update", probit, (GPy,)),
    Row("mean", "mean", sampled, LOOPS),
    Row("interval", "interval", sampled, LOOPS, f"{SIZES} busy"),
    Row("log density", "log_density", sampled, LOOPS),
    Row("covariance", "covariance", sampled, (Scipy,)),
    Row("joint draws", "draws", sampled, (Scipy,)),
    Row("loo", "loo", sampled, (Scipy,)),
    Row("ArviZ data, read", "inference_data", sampled, (Scipy,)),
    Row("plot of traces", "traces", sampled, (Arviz,), "usual"),
    Row("probabilities", "mean", latent, (Scipy,)),
]


def prepare(library, row, size):
    warnings.simplefilter("ignore")  # the peers' parameters reach their bounds
    return getattr(library(row.setting, size), row.call)


def from_scratch(build):
    return lambda: build()()


def held_out(score):
    return {"score": float(score())}


def predicts_as_well(ours, theirs):
    gap = theirs["score"] - ours["score"]
    return f"{gap:.2f} nats better" if gap > 0.1 else None


def limit_of(row, column):
    if column == "first" and row.setting.interface.startswith("GP"):
        return "a first call is mostly the import of scikit-learn, on both sides."
    if row.setting.inference == "MCMC" and row.call != "traces":
        return EACH_DRAW
    return next((text for calls, text in LIMITS.items() if row.call in calls.split()), None)


def case(row, column):
    setting, is_fit = row.setting, row.call == "fit"
    usual = 50 if setting.inference == "MCMC" else 150
    size = {"few": 20, "large": 10 * usual, "busy": 10 * usual}.get(column, usual)
    slow, lengthy = is_fit and size > usual, column == "first" or size == 500

    def contender(library, **options):
        build = partial(prepare, library, row, size)
        if column == "first":
            return Contender(partial(from_scratch, build), fresh=True, **options)
        return Contender(build, warm_up=not slow, **options)

    ours = Estimators if setting.interface.startswith("GP") else Gpframe
    contenders = {"gpframe": contender(Sampled if setting.inference == "MCMC" else ours)}
    for peer in row.peers:
        (name, packages), threads = PEERS[peer], {} if column == "large" else ONE_THREAD
        contenders[name] = contender(peer, packages=packages, environment=threads, limit=10)
    rough = setting.inference != "Exact" and (setting != sampled or row.call == "loo")
    checks = {"check": close(1e-2 if rough else 1e-4)}
    if is_fit:
        checks = {"summarise": held_out, "check": predicts_as_well}
    through = "" if setting.interface == "arrays" else f", {setting.interface}"
    return Case(
        f"{setting.inference}-{row.call}-{setting.data}-{setting.outcome}-{column}".lower(),
        f"{setting.inference}: {row.title}, {setting.data}{through}",
        contenders,
        at_least=2,
        rounds=1 if slow else 2 if lengthy else 3,
        turn=0.05,
        busy=column == "busy",
        column=COLUMNS[column],
        limited_by=limit_of(row, column),
        **checks,
    )


def sampling(size, column):
    import hyperparameters
    from sampling import sampling_case

    def problem():
        X, f = inputs.clustered(size, columns=1)
        return hyperparameters.Problem(X, inputs.noisy(f), (0, 1), (0, 1), (-1, 1))

    def with_imports(build):
        def run():
            start = time.perf_counter()
            return build()()._replace(seconds=time.perf_counter() - start)

        return run

    ours = partial(hyperparameters.with_gpframe, problem)
    peers = {"NumPyro": partial(hyperparameters.with_numpyro, problem)}
    full = sampling_case(f"mcmc-fit-{column}", "MCMC: fit, clustered", 2, ours, peers)
    contenders = {name: full.contenders[name] for name in ("gpframe", "NumPyro")}
    if column == "first":
        for name, warm in contenders.items():
            contenders[name] = replace(
                warm, prepare=partial(with_imports, warm.prepare), fresh=True
            )
    return replace(full, contenders=contenders, rounds=2, column=COLUMNS[column])


def cases():
    for row in ROWS:
        if row.setting == sampled and row.call == "mean":
            yield from (sampling(20, "few"), sampling(50, "usual"), sampling(50, "first"))
        yield from (case(row, column) for column in row.columns.split())


if __name__ == "__main__":
    main(list(cases()))
