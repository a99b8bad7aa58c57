"""Fully Bayesian inference by Markov chain Monte Carlo."""

from gpframe.inference.mcmc.inference import MCMC

__all__ = ["MCMC"]
