"""The search for the modes of an objective."""
