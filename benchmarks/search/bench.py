"""How often does the default fit find the best mode known? With --page it rewrites docs/search.md.

Every contender's parameters are taken to the mode above them, under gpframe's own log
posterior, and the height there is compared with the greatest that any start has reached. The starts
and the answers are kept in build/.
"""

import argparse
import pickle
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from families import SET_ASIDE, TUNING

ROOT = Path(__file__).resolve().parents[2]
KEPT = ROOT / "build" / "search"
PAGE = ROOT / "docs" / "search.md"
MARKER = "<!-- Everything below is written by benchmarks/search/bench.py. -->"
FAMILIES = TUNING | SET_ASIDE
MISS = 2.0  # nats
RANDOM_STARTS = 8


def problem_of(name, seed):
    return FAMILIES[name](np.random.default_rng([seed, *name.encode()]))


def kept(kind, name, seed, compute):
    path = KEPT / kind / f"{name}-{seed}.pickle"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(compute()))
    return pickle.loads(path.read_bytes())


def scores(posterior, problem):
    f = posterior.latent(problem.Z)
    lower, upper = f.interval(0.95)
    return {
        "RMSE": np.sqrt(np.mean((f.mean - problem.f) ** 2)) / (problem.f.std() or 1.0),
        "coverage": np.mean((lower <= problem.f) & (problem.f <= upper)),
    }


def by_this_version(problem):
    """The gpframe that is imported, which need not be this checkout's."""
    start = time.perf_counter()
    posterior = problem.model.fit(problem.X, problem.y)
    found = {"seconds": time.perf_counter() - start, "parameters": posterior.parameters}
    return found | scores(posterior, problem)


def by_sklearn(problem):
    """With ten restarts on standardised data. None for a model that it does not have."""
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    order = {"Matern12": 0.5, "Matern32": 1.5, "Matern52": 2.5, "SquaredExponential": np.inf}
    nu, X = order.get(problem.model.kernel.outline()), problem.X.reshape(len(problem.y), -1)
    if nu is None or "noise_sd" not in problem.truth or X.size > 2000 or len(X) > 300:
        return None
    kernel = 1.0 * kernels.Matern(np.ones(X.shape[1]), nu=nu) + kernels.WhiteKernel()
    regressor = GaussianProcessRegressor(
        kernel, n_restarts_optimizer=10, normalize_y=True, random_state=0
    )
    found = np.exp(regressor.fit((X - X.mean(axis=0)) / X.std(axis=0), problem.y).kernel_.theta)
    amplitude, noise_sd = problem.y.std() * np.sqrt(found[[0, -1]])
    lengthscale = found[1:-1] * X.std(axis=0)
    return {
        "parameters": {"amplitude": amplitude, "lengthscale": lengthscale, "noise_sd": noise_sd}
    }


class Landscape:
    """The log posterior of one problem's parameters."""

    def __init__(self, problem):
        from gpframe.inference.objective import Objective

        tied = problem.model.read(problem.X, problem.y)[1].integrating()
        self.objective = Objective(problem.model.chosen_inference().latent(tied), bayesian=True)
        self.layout = tied.layout

    def ascend_from(self, parameters):
        """The height of the mode above these values, and the parameters there."""
        from gpframe.inference.search.ascent import ascend

        values = self.layout.start_values.copy()
        for name in parameters.keys() & self.layout.slots.keys():
            values[self.layout.slots[name]] = np.squeeze(parameters[name])
        top = ascend(self.objective, np.clip(self.layout.vector(values), *self.layout.bounds), 1e-2)
        return top.value, self.layout.named(self.layout.values(top.vector))

    def search(self):
        from gpframe.inference.search.modes import ROUGH, modes

        top = modes(self.objective, ROUGH)[1][0]
        return top.value, self.layout.named(self.layout.values(top.vector))

    def best_of_random_starts(self, truth):
        rng, layout = np.random.default_rng(0), self.layout
        count = RANDOM_STARTS if len(self.objective.problem.data) * len(layout.start) < 3000 else 0
        vectors = layout.start + 1.5 * rng.normal(size=(count, len(layout.start)))
        starts = [truth, *(layout.named(layout.values(vector)) for vector in vectors)]
        return max(map(self.ascend_from, starts), key=lambda top: top[0])[1]


def measure(name, seed, whole, others):
    from gpframe.foundation.parallel import one_thread

    problem = problem_of(name, seed)
    row = {"family": name, "seed": seed} | (by_this_version(problem) if whole else {})
    landscape = Landscape(problem)
    with one_thread:
        start = time.perf_counter()
        tops = {"gpframe": landscape.search()}
        row["search seconds"] = time.perf_counter() - start
        best = kept("best", name, seed, lambda: landscape.best_of_random_starts(problem.truth))
        tops["known"] = landscape.ascend_from(best)
        for other, fit in others.items():
            if found := kept(other, name, seed, lambda fit=fit: fit(problem)):
                tops[other] = landscape.ascend_from(found["parameters"])
    height, best = max(tops.values(), key=lambda top: top[0])
    (KEPT / "best" / f"{name}-{seed}.pickle").write_bytes(pickle.dumps(best))
    return row | {who: height - top[0] for who, top in tops.items() if who != "known"}


def misses(gaps):
    gaps = gaps.dropna()
    return f"{(gaps > MISS).sum()} of {len(gaps)}" if len(gaps) else ""


def markdown(frame):
    rows = [frame.columns, ["---"] * frame.shape[1], *frame.astype(str).to_numpy()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def summary(results, others):
    rows = []
    for name, part in [*results.groupby("family", sort=False), ("all", results)]:
        row = {"Family": name.replace("_", " "), "Misses": misses(part.gpframe)}
        row |= {f"{other}'s": misses(part.get(other, part.gpframe[:0])) for other in others}
        if "coverage" in part:
            missed = part.coverage[part.gpframe > MISS]
            row["Coverage"] = f"{part.coverage.mean():.0%}"
            row["Lowest coverage of a miss"] = f"{missed.min():.0%}" if len(missed) else ""
        rows.append(row)
    return markdown(pd.DataFrame(rows))


def write_page(results, others):
    import simulators

    sections = [MARKER]
    for title, families in {"Set aside": SET_ASIDE, "Used in tuning": TUNING}.items():
        sections += [f"### {title}", summary(results[results.family.isin(families)], others)]
    emulators = simulators.table(8)
    shown = emulators.map("{:.0%}".format).assign(
        **{"RMSE ratio": emulators["RMSE ratio"].round(2)}
    )
    sections += ["### Simulators", markdown(shown.reset_index().rename(columns=capitalised))]
    PAGE.write_text(PAGE.read_text().partition(MARKER)[0] + "\n\n".join(sections) + "\n")


def capitalised(heading):
    return heading if heading.startswith("scikit") else heading[0].upper() + heading[1:]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=list(TUNING), help='their names, or "all"')
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument("--page", action="store_true", help="score them all, with their bands")
    parser.add_argument("--record", help="keep the imported gpframe's fits under this name")
    parser.add_argument("--against", nargs="*", default=[], help="names of recorded fits")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    names = FAMILIES if arguments.page or arguments.families == ["all"] else arguments.families
    cases = [(name, seed) for name in names for seed in range(arguments.seeds)]
    if arguments.record:
        for case in cases:
            kept(arguments.record, *case, lambda case=case: by_this_version(problem_of(*case)))
        return
    others = {name: lambda _: None for name in arguments.against}
    others |= {"scikit-learn": by_sklearn} if arguments.page else {}
    results = pd.DataFrame([measure(*case, arguments.page, others) for case in cases])
    print(summary(results, others))
    print(results.loc[results.gpframe > MISS, ["family", "seed", "gpframe"]].to_string(index=False))
    print(f"The searches took {results['search seconds'].sum():.1f} s.")
    if arguments.page:
        write_page(results, ["scikit-learn"])


if __name__ == "__main__":
    main()
