"""Least squares: statistics, sandwich covariances, influence, ridge and cross-validation."""
