"""From a table and a formula to blocks of the design matrix."""
