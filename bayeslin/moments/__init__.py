"""The sums through which the data enter every estimator, and their factorisation."""
