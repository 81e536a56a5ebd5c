"""Priors, the exact posterior and the PyMC engine."""
