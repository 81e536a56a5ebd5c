"""Predictions, effects, checks and comparisons, written once for every kind of fit."""
