"""The calls of calls.py under MCMC. The peers are loops over gpframe's own draws."""

import warnings
from functools import cache, cached_property

import inputs
import numpy as np
from libraries import DRAWN, FEW, Gpframe, Library, normal_log_density, rendered
from scipy import linalg, special
from scipy.spatial.distance import cdist


@cache
def sampled(outcome, rows):
    """A default model's posterior on clustered rows. With many rows it keeps fewer draws."""
    from gpframe import Model
    from gpframe.inference import MCMC
    from gpframe.kernels import SquaredExponential
    from gpframe.likelihoods import BernoulliProbit, Gaussian

    X, f = inputs.clustered(rows)
    likelihood = Gaussian() if outcome == "noisy" else BernoulliProbit()
    model = Model(SquaredExponential(), likelihood, MCMC() if rows < 500 else MCMC(50, 30))
    warnings.simplefilter("ignore")  # so few draws do not mix, which no timing minds
    return model.fit(X, getattr(inputs, outcome)(f), rng=0)


class Sampled(Gpframe):
    @cached_property
    def posterior(self):
        return sampled(self.setting.outcome, self.rows)

    def loaded(self):
        """The posterior again, with nothing computed yet."""
        if not self.path.exists():
            self.save()
        return self.gp.load(self.path)

    def loo(self):
        return self.loaded().loo().log_density(self.y)[:FEW]

    def inference_data(self):
        data = self.loaded().inference_data
        groups = ("posterior_predictive", "log_likelihood")
        return [data[group]["y"].values for group in groups][1][0, 0, :FEW]

    def traces(self):
        rendered(self.gp.plots.traces(self.posterior))


class Scipy(Library):
    @cached_property
    def chains(self):
        data = sampled(self.setting.outcome, self.rows).inference_data["posterior"]
        return {name: values.values for name, values in data.items()}

    @cached_property
    def flat(self):
        return {name: np.concatenate(values) for name, values in self.chains.items()}

    def each(self, chosen=slice(None)):
        """For each draw: its kernel, the factor of its covariance, its residual and its mean."""
        flat = self.flat
        for index in np.arange(len(flat["mean"]))[chosen]:
            amplitude, scales = flat["amplitude"][index], flat["lengthscale"][index]

            def kernel(X, Z, amplitude=amplitude, scales=scales):
                return amplitude**2 * np.exp(-0.5 * cdist(X / scales, Z / scales, "sqeuclidean"))

            if "f" in flat:
                observed, noise = flat["f"][index], 1e-12 * amplitude**2
            else:
                observed, noise = self.y, flat["noise_sd"][index] ** 2
            K, level = kernel(self.X, self.X), flat["mean"][index]
            K.flat[:: len(K) + 1] += noise
            yield kernel, linalg.cholesky(K, True, True, False), observed - level, level

    def conditionals(self, points, chosen=slice(None)):
        for kernel, L, residual, level in self.each(chosen):
            both = np.column_stack([residual, kernel(self.X, points)])
            white = linalg.solve_triangular(L, both, lower=True, check_finite=False)
            yield kernel, level + white[:, 0] @ white[:, 1:], white[:, 1:]

    def moments(self):
        """(draws, points): the mean and variance of f."""
        each = self.conditionals(self.new)
        found = np.array([(mean, np.square(white).sum(axis=0)) for _, mean, white in each])
        return found[:, 0], self.flat["amplitude"][:, None] ** 2 - found[:, 1]

    def means(self):
        points = self.new
        return [
            level + linalg.cho_solve((L, True), residual, False, False) @ kernel(self.X, points)
            for kernel, L, residual, level in self.each()
        ]

    def mean(self):
        if self.setting.outcome == "noisy":
            return np.mean(self.means(), axis=0)[:FEW]
        mean, variance = self.moments()
        return special.ndtr(mean / np.sqrt(1 + variance)).mean(axis=0)[:FEW]

    def interval(self):
        from scipy.optimize.elementwise import find_root

        mean, variance = self.moments()
        sd, places = np.sqrt(variance), np.arange(mean.shape[1])
        centre, width = mean.mean(axis=0), np.sqrt(variance.mean(axis=0) + mean.var(axis=0))

        def excess(x, at, level):
            return special.ndtr((x - mean[:, at]) / sd[:, at]).mean(axis=0) - level

        ends = []
        for level, side in ((0.025, -1), (0.975, 1)):
            bracket = np.sort([centre, centre + 6.3 * side * width], axis=0)  # Cantelli's bound
            found = find_root(excess, bracket, args=(places, level), tolerances={"xatol": 1e-6})
            ends.append(found.x[:FEW])
        return ends

    def log_density(self):
        mean, variance = self.moments()
        sd = np.sqrt(variance + self.flat["noise_sd"][:, None] ** 2)
        each = normal_log_density(self.new_y, mean, sd)
        return special.logsumexp(each, axis=0, b=1 / len(each))[:FEW]

    def covariance(self):
        points, total, means = self.new, 0.0, []
        for kernel, mean, white in self.conditionals(points):
            total += kernel(points, points) - white.T @ white
            means.append(mean)
        return (total / len(means) + np.cov(np.transpose(means), ddof=0))[0, :FEW]

    def draws(self):
        points, rng = self.new, np.random.default_rng(0)
        chosen = rng.integers(len(self.flat["mean"]), size=DRAWN)
        for kernel, mean, white in self.conditionals(points, chosen):
            rng.multivariate_normal(mean, kernel(points, points) - white.T @ white, method="eigh")

    def left_out(self):
        """(draws, rows): log p(yᵢ | the other rows, a draw)."""
        found = []
        for _, L, residual, _ in self.each():
            inverse = linalg.lapack.dtrtri(L, lower=1)[0]
            found.append([inverse @ residual @ inverse, np.square(inverse).sum(axis=0)])
        weights, precision = np.swapaxes(found, 0, 1)
        return normal_log_density(weights / precision, 0, precision**-0.5)

    def loo(self):
        from arviz_stats.base import array_stats

        each = self.left_out().T
        return special.logsumexp(array_stats.psislw(each)[0] + each, axis=1)[:FEW]

    def inference_data(self):
        import arviz

        rng, replicates = np.random.default_rng(0), []
        for (kernel, mean, white), noise_sd in zip(
            self.conditionals(self.X), self.flat["noise_sd"], strict=True
        ):
            covariance = kernel(self.X, self.X) - white.T @ white + noise_sd**2 * np.eye(self.rows)
            replicates.append(mean + np.linalg.cholesky(covariance) @ rng.normal(size=self.rows))
        shape = (*self.chains["mean"].shape, self.rows)
        groups = {
            "posterior": self.chains,
            "log_likelihood": {"y": self.left_out().reshape(shape)},
            "posterior_predictive": {"y": np.reshape(replicates, shape)},
            "observed_data": {"y": self.y},
        }
        old = arviz.__version__.startswith("0.")
        data = arviz.from_dict(**groups) if old else arviz.from_dict(groups)
        return data["log_likelihood"]["y"].values[0, 0, :FEW]


class Tinygp(Scipy):
    """The same, with each draw's moments from a jitted map."""

    @cached_property
    def jitted(self):
        import jax
        from tinygp import GaussianProcess, kernels, transforms

        jax.config.update("jax_enable_x64", True)

        def conditional(draw, points):
            shape = kernels.ExpSquared(distance=kernels.L2Distance())
            kernel = draw["amplitude"] ** 2 * transforms.Linear(1 / draw["lengthscale"], shape)
            process = GaussianProcess(kernel, self.X, diag=draw["noise_sd"] ** 2, mean=draw["mean"])
            # `condition` would build the covariance of all the points.
            white = process.solver.solve_triangular(kernel(self.X, points))
            mean = draw["mean"] + process.solver.solve_triangular(self.y - draw["mean"]) @ white
            return mean, kernel(points) - (white**2).sum(axis=0)

        return jax.jit(lambda draws, points: jax.lax.map(lambda d: conditional(d, points), draws))

    def moments(self):
        return tuple(map(np.asarray, self.jitted(self.flat, self.new)))

    def means(self):
        return self.moments()[0]


class Arviz(Scipy):
    def traces(self):
        import arviz

        data = sampled(self.setting.outcome, self.rows).inference_data
        rendered(arviz.plot_trace(data))
