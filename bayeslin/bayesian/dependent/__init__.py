"""Posteriors for rows that depend on each other, through group effects or AR(1) noise."""
