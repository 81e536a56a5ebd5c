"""Look at a fit's assumptions, and say what was found, how much it matters and what answers it.

A departure is a problem only if it is both beyond chance and large enough to matter. With few
rows the first decides, and with a million the second.
"""
