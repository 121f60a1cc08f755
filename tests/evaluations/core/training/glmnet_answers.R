# Writes glmnet_answers.json: simulated data, with the fits of glmnet and the score tests of survival and stats.
# Run it in this directory: Rscript glmnet_answers.R
suppressMessages({library(glmnet); library(survival); library(jsonlite)})
set.seed(1)

fit_glmnet <- function(d, family, alpha, penalty, adjusted) {
  x <- if (adjusted) cbind(d$age, d$x) else d$x
  factors <- c(if (adjusted) 0, rep(1, ncol(d$x)))
  y <- if (family == "cox") Surv(d$years, d$status) else d$response
  # glmnet rescales the penalty factors to a mean of 1, and converges best along a path.
  path <- penalty * mean(factors) * 2^(6:0)
  fit <- glmnet(x, y, family = family, alpha = alpha, lambda = path, penalty.factor = factors, thresh = 1e-16, maxit = 1e7)
  list(family = family, alpha = alpha, penalty = penalty, adjusted = adjusted,
       coefficients = signif(as.numeric(coef(fit)[, length(path)]), 8))
}

simulate_cohort <- function(n, p) {
  x <- round(5 + (matrix(rnorm(n * p), n) + rnorm(n)) %*% diag(runif(p, 0.3, 3)), 2)
  age <- round(rnorm(n, 60, 10))
  signal <- as.numeric(scale(x[, 1] - x[, 2]) + (age - 60) / 20)
  d <- list(x = x, age = age, response = rbinom(n, 1, plogis(signal)),
            years = ceiling(rexp(n, exp(signal) / 4) * 2) / 2, status = rbinom(n, 1, 0.75))
  grid <- expand.grid(family = c("binomial", "cox"), alpha = c(0, 0.5, 1), penalty = c(0.1, 0.03),
                      adjusted = c(FALSE, TRUE), stringsAsFactors = FALSE)
  d$fits <- unname(do.call(Map, c(list(function(...) fit_glmnet(d, ...)), grid)))
  d$cox_score <- apply(x, 2, function(v) coxph(Surv(d$years, d$status) ~ v, ties = "breslow")$score)
  exact <- glm.control(epsilon = 1e-14)
  d$logistic_score <- apply(x, 2, function(v) anova(glm(d$response ~ v, binomial, control = exact), test = "Rao")$Rao[2])
  d$t <- apply(x, 2, function(v) t.test(v[d$response == 1], v[d$response == 0], var.equal = TRUE)$statistic)
  score <- x[, 1] / 4
  d$survival_at_2 <- summary(survfit(coxph(Surv(d$years, d$status) ~ score, ties = "breslow", init = 1, iter.max = 0),
                                     newdata = data.frame(score = 0), ctype = 1), times = 2)$surv
  d
}

write_json(list(tall = simulate_cohort(60, 8), wide = simulate_cohort(30, 45)), "glmnet_answers.json", auto_unbox = TRUE, digits = 10)
