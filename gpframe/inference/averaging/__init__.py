"""Average over the parameters by importance sampling, with the same answer on every run."""
