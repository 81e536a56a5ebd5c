# Writes evidence.json from BayesFactor: Rscript tests/r/evidence.R
suppressMessages(library(BayesFactor))
set.seed(1)
cars <- read.csv("examples/mtcars.csv")
cars[c("cyl", "gear", "am")] <- lapply(cars[c("cyl", "gear", "am")], factor)
one <- function(formula, ...) {
  # The importance sampler's weights have heavy tails, which make its stated error too small.
  found <- lmBF(as.formula(formula), cars, method = "simple", iterations = 2e6, progress = FALSE, ...)@bayesFactor
  list(formula = formula, scales = as.list(unlist(unname(list(...)))), log = found$bf, error = found$error)
}
formulas <- c("mpg ~ wt + hp + qsec", "qsec ~ drat", "mpg ~ wt * hp", "mpg ~ cyl", "mpg ~ cyl + gear",
              "mpg ~ cyl * am", "mpg ~ cyl * gear", "mpg ~ wt + am", "mpg ~ wt * cyl + hp",
              "mpg ~ wt + wt:hp + hp + am")
fits <- c(lapply(formulas, one), list(one("mpg ~ wt + am", rscaleCont = c(numeric = 1), rscaleFixed = c(factor = 0.2))))
jsonlite::write_json(fits, "tests/r/evidence.json", digits = 10, auto_unbox = TRUE)
