"""The PyMC engine: the model in PyMC, NUTS, and the diagnostics of its chains."""
