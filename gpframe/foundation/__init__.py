"""Helpers that know nothing of Gaussian processes: arrays, memory, threads and printing."""
