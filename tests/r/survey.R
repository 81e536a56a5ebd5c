# Writes survey.json: mtcars with carb as sampling weights. Run from the project's root.
library(clubSandwich)
cars <- read.csv("examples/mtcars.csv")
cars$g <- (seq_len(nrow(cars)) - 1) %% 9
fit <- lm(mpg ~ wt + hp, cars, weights = carb)
v <- vcovCR(fit, cars$g, "CR2")
each <- coef_test(fit, v)
joint <- Wald_test(fit, constrain_zero(2:3), v, test = "HTZ")
figures <- list(
  HC1 = sqrt(diag(sandwich::vcovHC(fit, "HC1"))), HC3 = sqrt(diag(sandwich::vcovHC(fit, "HC3"))),
  CR2 = each$SE, p = each$p_Satt, joint = c(joint$Fstat, joint$df_denom)
)
lines <- sprintf('  "%s": [%s]', names(figures), sapply(figures, function(x) toString(sprintf("%.15g", x))))
writeLines(c("{", paste(lines, collapse = ",\n"), "}"), "tests/r/survey.json")
