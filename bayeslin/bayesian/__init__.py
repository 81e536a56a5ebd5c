"""Bayesian regression: priors, the model, its two engines, leave-one-out and export."""
