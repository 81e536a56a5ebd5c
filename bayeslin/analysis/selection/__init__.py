"""Choosing among models: nested tests, ranking, and the degree of a polynomial."""
