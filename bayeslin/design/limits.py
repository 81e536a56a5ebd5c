"""Sizes past which a model is refused, before anything large is allocated."""

FORMULA_LENGTH = 100_000  # characters
NESTING = 30  # brackets within brackets
EXPRESSION_TOKENS = 300  # names, numbers and signs in one function call
INTERACTION_ORDER = 8
DEGREE = 30  # of a polynomial or a spline
SPLINE_COLUMNS = 1_000
LEVELS = 10_000
COLUMNS = 10_000  # with at least as many rows: the Gram matrix is then 800 MB
WIDE_COLUMNS = 100_000  # with fewer rows than columns, where no Gram matrix is formed
WIDE_CELLS = 100_000_000
