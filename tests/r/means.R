# Writes means.json from emmeans, multcomp, car and splines: Rscript tests/r/means.R
suppressMessages({library(emmeans); library(multcomp); library(splines)})
cars <- read.csv("examples/mtcars.csv")
cars[c("cyl", "gear")] <- lapply(cars[c("cyl", "gear")], factor)
set.seed(1)
# The value, its se, both ends and any p-value. emmeans takes the later level from the earlier.
columns <- function(x, ...) {
  table <- summary(x, infer = TRUE, ...)
  first <- match("SE", names(table)) - 1
  unname(as.matrix(table[c(names(table)[first + 0:1], "lower.CL", "upper.CL", "p.value")]))
}
differences <- function(x, ...) columns(contrast(x, as.data.frame(sapply(combn(3, 2, simplify = FALSE),
  function(at) replace(numeric(3), at, c(-1, 1))))), ...)
tukey <- function(x) {
  table <- columns(pairs(x))
  cbind(-table[, 1], table[, 2], -table[, 4], -table[, 3], table[, 5])
}
additive <- lm(mpg ~ cyl + gear + wt, cars)
holed <- lm(mpg ~ cyl * gear + wt, cars)
slopes <- lm(mpg ~ cyl * wt, cars)
logged <- lm(log(mpg) ~ cyl + gear + wt, cars)
grid <- emmeans(additive, "cyl")
dunnett <- function(...) {
  test <- glht(additive, mcp(cyl = "Dunnett"), ...)
  exact <- GenzBretz(abseps = 1e-7, maxpts = 1e6)
  found <- summary(test, adjusted(algorithm = exact))$test
  ends <- confint(test, calpha = adjusted_calpha(algorithm = exact, ptol = 1e-7))$confint
  unname(cbind(found$coefficients, found$sigma, ends[, 2:3], found$pvalues))
}
curve <- lm(mpg ~ wt + hp + qsec, cars)
expressions <- c("wt / hp", "exp(wt) - 1", "wt * hp + sqrt(qsec)", "log(qsec) / (1 + wt^2)")
formulas <- c("mpg ~ ns(wt, 3)", "mpg ~ ns(wt, df = 1) + ns(hp, knots = c(100, 180))",
              "mpg ~ cut(hp, 4)", "mpg ~ cut(wt, c(1, 3.44, 6), right = FALSE)",
              "mpg ~ ifelse(hp > 150, wt, 0)", "mpg ~ relevel(factor(carb), ref = '4')")
new <- data.frame(wt = c(1.2, 3.3, 5.9), hp = c(60, 200, 400))
jsonlite::write_json(list(
  grid = columns(grid),
  rows = columns(emmeans(additive, "cyl", weights = "proportional")),
  tukey = tukey(grid),
  holm = differences(grid, adjust = "holm"),
  bonferroni = differences(grid, adjust = "bonferroni"),
  none = differences(grid, adjust = "none"),
  dunnett = dunnett(),
  robust = dunnett(vcov = sandwich::vcovHC(additive, "HC3")),
  holed = columns(emmeans(holed, "cyl")),
  cells = columns(emmeans(holed, "cyl", by = "gear")),
  cell_pairs = tukey(emmeans(holed, "cyl", by = "gear")),
  at = tukey(emmeans(slopes, "cyl", by = "wt", at = list(wt = c(2.5, 3.5)))),
  slopes = tukey(emtrends(slopes, "cyl", "wt")),
  geometric = columns(emmeans(logged, "cyl"), type = "response"),
  delta = sapply(expressions, function(e) unlist(car::deltaMethod(curve, e)[1:2], use.names = FALSE), simplify = FALSE),
  coef = sapply(formulas, function(f) as.list(coef(lm(as.formula(f), cars))), simplify = FALSE),
  beyond = unname(predict(lm(as.formula(formulas[2]), cars), new))
), "tests/r/means.json", digits = 12, auto_unbox = TRUE, na = "null")
