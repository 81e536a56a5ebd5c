"""bayeslin."""
