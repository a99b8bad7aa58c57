"""Every public call, on large data.

Each cell gives gpframe's time, then how many times faster that is than the fastest peer, in bold
if it is under 2. A cell with no ratio has no peer that offers the call. The data are those of the
section on every public call, and unsorted. The usual size is 2,000 rows, and 10,000 for
`StateSpace`. Predictions are at 500 new points.

- `StateSpace` has a sum of two Matérn-3/2 kernels, beside celerite2 and jitted tinygp. `Vecchia`
  has 30 neighbours, as has GPBoost. `InducingPoints` has 200 points, as have GPy's sparse model and
  GPBoost's FITC. Both have one Matérn-3/2, and on the series the sum of five kernels.
- **First call** is at the usual size, in a new process, with the imports and the fit, on both
  sides; numba's cache is on disk. **Busy** is at ten times that size, while another process keeps
  one core busy. Peers keep to one thread, except at ten times the usual size on an idle machine,
  where only celerite2 is faster so.
- A peer's fit makes one ascent from sensible values, and is stopped after 6 s, or 15 on the series.
  gpframe's makes all its starts, and may predict held-out rows no more than 0.05 nats worse.
- Other calls have fixed parameters. Answers must agree to 1e-4, and GPy gets gpframe's points.
  Under Vecchia means must agree to 0.1 of the largest, and variances are not compared: GPBoost
  predicts from 60 rows, and *at equal rows* from 250, about as gpframe does. Peers update by
  refitting, and save by pickle. MCMC keeps 100 draws.
"""

import warnings
from functools import partial
from typing import NamedTuple

from calls import COLUMNS, from_scratch, held_out
from harness import ONE_THREAD, Case, Contender, close, main
from solver_libraries import Celerite, GPBoost, GPBoostAtEqualRows, Gpframe, GPy, Setting, Tinygp

PEERS = {
    Celerite: ("celerite2", ["celerite2"]),
    Tinygp: ("tinygp", ["tinygp", "jax"]),
    GPBoost: ("GPBoost", ["gpboost"]),
    GPBoostAtEqualRows: ("GPBoost", ["gpboost"]),
    GPy: ("GPy", ["GPy"]),
}
# Otherwise glibc hands large temporaries back after each call, which gpframe prevents.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**29)}
SIZES = "few usual large"

STARTS = "gpframe ascends from several starts, and the peer from one. A first call loads numba."
FILTER = (
    "each call filters the whole series again, and on a short one checking the input dominates."
)
CELLS = (
    "gpframe conditions each point on about 250 rows, which it first puts in max-min order; "
    "GPBoost takes the nearest 60, and its bands are wider."
)
PRODUCTS = "both sides spend their time on the same kernel matrix and two triangular products."
POINTS = "gpframe chooses its inducing points again, and GPy is handed them."


class Row(NamedTuple):
    title: str
    call: str
    setting: Setting
    peers: tuple[type, ...] = ()
    limited_by: str | None = None
    columns: str = SIZES


states, near = Setting("StateSpace", "series"), Setting("Vecchia", "clustered")
points = Setting("InducingPoints", "clustered")
wide_points = points._replace(data="wide")

ROWS = [
    Row("fit", "fit", states, (Celerite,), STARTS, f"{SIZES} first busy"),
    Row("mean", "mean", states, (Celerite, Tinygp), FILTER),
    Row("interval", "interval", states, (Celerite,), FILTER),
    Row("covariance", "covariance", states, (Celerite,), FILTER, "few usual"),
    Row("joint draws", "draws", states, (Celerite,), FILTER, "few usual"),
    Row("a part's sd", "part", states, (Celerite,), FILTER, "few usual"),
    Row("update and predict", "update", states, (Celerite,), FILTER),
    Row("save, load and predict", "load", states, (Celerite,), FILTER),
    Row("fixed fit and loo", "loo", states),
    Row("derivative", "derivative", states),
    Row("fit", "fit", states._replace(inference="Laplace"), columns="few usual"),
    Row("fit", "fit", states._replace(inference="EP"), columns="few usual"),
    Row("interval", "interval", states._replace(inference="MCMC"), columns="few usual"),
    Row("fit", "fit", near, (GPBoost,), STARTS, f"{SIZES} first busy"),
    Row("fit", "fit", near._replace(data="wide"), (GPBoost,), columns="usual"),
    Row("fit", "fit", near._replace(data="series"), columns="usual"),
    Row("mean", "mean", near, (GPBoost,), CELLS),
    Row("interval", "interval", near, (GPBoost,), CELLS, f"{SIZES} busy"),
    Row("interval at equal rows", "interval", near, (GPBoostAtEqualRows,), CELLS, "usual large"),
    Row("interval", "interval", near._replace(data="wide"), (GPBoost,), CELLS, "usual"),
    Row("covariance", "covariance", near, (GPBoost,), CELLS),
    Row("joint draws", "draws", near, (GPBoost,), CELLS),
    Row("update and predict", "update", near, (GPBoost,), CELLS),
    Row("fixed fit and loo", "loo", near),
    Row("a part's sd", "part", near, columns="usual"),
    Row("derivative", "derivative", near),
    Row("save, load and predict", "load", near),
    Row("fit", "fit", near._replace(inference="MCMC"), columns="few usual"),
    Row("fit", "fit", points, (GPy,), STARTS, f"{SIZES} first busy"),
    Row("fit", "fit", wide_points, (GPy,), STARTS, "usual"),
    Row("fit", "fit", points._replace(data="series"), (GPy,), STARTS, "usual"),
    Row("mean", "mean", wide_points, (GPy,), PRODUCTS),
    Row("interval", "interval", points, (GPy,), PRODUCTS, f"{SIZES} busy"),
    Row("covariance", "covariance", points, (GPy,), PRODUCTS, "few usual"),
    Row("joint draws", "draws", points, (GPy,), PRODUCTS, "few usual"),
    Row("derivative", "derivative", points, (GPy,), PRODUCTS, "few usual"),
    Row("update and predict", "update", points, (GPy,), POINTS),
    Row("save, load and predict", "load", points, (GPy,), POINTS),
    Row("fixed fit and loo", "loo", points),
    Row("a part's sd", "part", points, columns="usual"),
    Row("fit", "fit", points._replace(inference="Laplace"), (GPBoost,), STARTS),
]


def prepare(library, row, size):
    warnings.simplefilter("ignore")  # short chains, and peers' parameters at their bounds
    built = library(row.setting, size)
    if row.call != "fit":
        built.posterior  # noqa: B018 (it is not timed)
    elif size > 20:  # a whole fit is too long to make twice, and a small one loads the code
        library(row.setting, 1000 if library is Gpframe else 50).fit()
    return getattr(built, row.call)


def predicts_as_well(ours, theirs):
    gap = theirs["score"] - ours["score"]
    return f"{gap:.2f} nats better" if gap > 0.05 else None


def checks(row, size):
    if row.call == "fit":
        return {"summarise": held_out, "check": predicts_as_well}
    if row.setting.solver != "Vecchia" or size == 20:
        return {"check": close(1e-4)}
    return {"check": close(0.1) if row.call in ("mean", "update", "load") else lambda *_: None}


def case(row, column):
    setting = row.setting
    usual = 10_000 if setting.solver == "StateSpace" else 2000
    size = {"few": 20, "large": 10 * usual, "busy": 10 * usual}.get(column, usual)
    long = row.call == "fit" and size > 20
    limit = 15 if setting.data == "series" else 6

    def contender(library, **options):
        if column == "first":
            build = partial(first_fit, library, setting, size)
            return Contender(partial(from_scratch, build), fresh=True, **options)
        return Contender(partial(prepare, library, row, size), warm_up=not long, **options)

    contenders = {"gpframe": contender(Gpframe, packages=["numba"])}
    for peer in row.peers:
        name, packages = PEERS[peer]
        settings = {} if column == "large" and peer is not Celerite else ONE_THREAD
        settings = settings | KEEP_MEMORY
        contenders[name] = contender(peer, packages=packages, environment=settings, limit=limit)
    return Case(
        f"{'-'.join(setting)}-{row.title.replace(' ', '_')}-{column}".lower(),
        f"{setting.solver}, {setting.inference}: {row.title}, {setting.data}",
        contenders,
        at_least=2 if row.peers else None,
        rounds=1 if long or size == 100_000 or not row.peers else 2,
        turn=0.05,
        busy=column == "busy",
        column=COLUMNS[column],
        limited_by=row.limited_by,
        **checks(row, size),
    )


def first_fit(library, setting, size):
    return library(setting, size).fit


if __name__ == "__main__":
    main([case(row, column) for row in ROWS for column in row.columns.split()])
