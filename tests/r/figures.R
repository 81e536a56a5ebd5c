# Writes figures.json: one unbalanced table, and what R's packages make of it.
# Run from this folder: Rscript figures.R
suppressMessages({
  library(sandwich); library(clubSandwich); library(car); library(emmeans)
})

set.seed(1)
n <- 150
pick <- function(levels) sample(levels, n, TRUE, seq(1, 3, length.out = length(levels)))
d <- data.frame(
  x = round(runif(n, 1, 5), 2), z = round(rnorm(n), 2), w = round(runif(n, 0.3, 3), 2),
  a = pick(c("a", "b", "c")), b = pick(c("p", "q")), many = pick(sprintf("m%02d", 1:14)),
  firm = pick(sprintf("f%02d", 1:9)), town = pick(1:30)
)
d$y <- round(with(d, x + z * (a == "b") + (b == "q") + rnorm(9)[factor(firm)] + rnorm(n) * x / 2), 3)

# CR2 with Satterthwaite's df, and the HTZ test of x = z = 0, on the rows times the root weight.
cr2 <- function(formula, cluster, weighted = FALSE) {
  root <- if (weighted) sqrt(d$w) else 1
  X <- model.matrix(as.formula(formula), d)
  fit <- lm(I(d$y * root) ~ 0 + I(X * root))
  V <- vcovCR(fit, d[[cluster]], type = "CR2")
  each <- coef_test(fit, V, test = "Satterthwaite")
  tested <- match(c("x", "z"), colnames(X))
  joint <- Wald_test(fit, constrain_zero(tested), V, test = "HTZ")
  list(
    formula = formula, cluster = cluster, weighted = weighted, se = each$SE[tested],
    df = each$df_Satt[tested], p = each$p_Satt[tested], joint = c(joint$Fstat, joint$df_denom, joint$p_val)
  )
}

robust_anova <- function(formula, kind, se, weighted = FALSE) {
  old <- options(contrasts = c("contr.sum", "contr.poly"))
  on.exit(options(old))
  d$mass <- if (weighted) d$w else 1
  fit <- lm(as.formula(formula), d, weights = mass)
  table <- if (se == "classical") Anova(fit, type = kind) else Anova(fit, type = kind, vcov. = vcovHC(fit, se))
  table <- table[rownames(table) != "Residuals", ]
  list(
    formula = formula, kind = kind, se = se, weighted = weighted,
    terms = sub("(Intercept)", "Intercept", rownames(table), fixed = TRUE),
    df = table$Df, f = table[[grep("^F", names(table))]], p = table[["Pr(>F)"]]
  )
}

formulas <- c("y ~ a * b + x", "y ~ a * b * x", "y ~ a * x + b * z", "y ~ a + a:b + x", "y ~ many * x + a")
cases <- expand.grid(formula = formulas, kind = 2:3, se = c("classical", "HC1"), stringsAsFactors = FALSE)

fit <- lm(y ~ a * x + a * b + z, d)
bounds <- function(result) unname(as.matrix(confint(result)[, -seq_len(ncol(confint(result)) - 5)][, -3]))
weighted <- lm(y ~ x + z + a, d, weights = w)

figures <- list(
  versions = lapply(
    c(R = "base", sandwich = "sandwich", clubSandwich = "clubSandwich", car = "car", emmeans = "emmeans"),
    function(name) as.character(packageVersion(name))
  ),
  data = as.list(d),
  cr2 = list(
    cr2("y ~ x + z + a", "firm"), cr2("y ~ x + z + a", "firm", TRUE), cr2("y ~ x + z", "town"),
    cr2("y ~ 0 + x + z", "firm"), cr2("y ~ x + z + firm", "firm"), cr2("y ~ x + z + many", "firm", TRUE),
    cr2("y ~ x + z + many", "many"), cr2("y ~ z + many * x", "town")
  ),
  anova = c(
    unname(Map(robust_anova, cases$formula, cases$kind, cases$se)),
    list(robust_anova("y ~ a * b + x", 2, "HC3", TRUE), robust_anova("y ~ a * b + x", 3, "HC3", TRUE))
  ),
  # Each row is an estimate, its standard error and its bounds.
  emmeans = list(
    slopes_by_a = bounds(emtrends(fit, ~a, var = "x")),
    c_less_a_at_x = bounds(contrast(
      emmeans(fit, ~ a | x, at = list(x = c(2, 4), b = "q")), list(c_less_a = c(-1, 0, 1))
    )),
    q_less_p = bounds(contrast(emmeans(fit, ~b, weights = "proportional"), list(q_less_p = c(-1, 1))))
  ),
  weighted = list(
    leverage = unname(hatvalues(weighted)), standardized = unname(rstandard(weighted)),
    studentized = unname(rstudent(weighted)), cooks_distance = unname(cooks.distance(weighted)),
    dffits = unname(dffits(weighted)), dfbetas_x = unname(dfbetas(weighted)[, "x"])
  )
)
jsonlite::write_json(figures, "figures.json", digits = NA, auto_unbox = TRUE, pretty = TRUE)
