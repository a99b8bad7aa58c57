"""How f is found at given parameters: exactly, by Laplace's method, by EP, or from draws."""
