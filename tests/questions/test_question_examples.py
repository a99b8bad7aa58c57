"""The examples of questions and of simulators, against plain statistics and known truths."""

import numpy as np
import pandas as pd
from scipy import stats


def test_growth(run):
    example = run("growth")
    last = np.log(example.chicks.query("day == 20").set_index("diet").weight)
    plain = stats.ttest_ind(last[3], last[1]).confidence_interval()
    day = np.argmin(np.abs(example.days - 20))
    assert plain.low < example.difference.mean[day] < plain.high
    assert 0 < example.band[0][day] < example.difference.interval()[0][day]


def test_emulator(run):
    example = run("emulator")
    ends = [stats.uniform(low, high - low) for low, high in example.BOUNDS.values()]
    truth = stats.sobol_indices(
        func=lambda x: example.flow(pd.DataFrame(x.T, columns=list(example.BOUNDS))).to_numpy(
            copy=True
        ),
        n=2**14,
        dists=ends,
        rng=0,
    )
    found = example.indices.loc[list(example.BOUNDS)]
    for name, values in {"first": truth.first_order, "total": truth.total_order}.items():
        lower, upper = found[f"{name}_lower"], found[f"{name}_upper"]
        assert np.all((lower - 1e-4 < values) & (values < upper + 1e-4))


def test_optimisation(run):
    example = run("optimisation")
    assert example.trials.y.min() - example.LEAST < 0.3  # one random design in seven gets so near
