# R's answers for the studies in paired_and_imputed.py, which runs this script.
# Needs r-cran-{survival,hmisc,proc,mice,mitml,jsonlite}.
suppressMessages(for (name in c("survival", "mice", "pROC")) library(name, character.only = TRUE))
arguments <- commandArgs(TRUE)
read_study <- function(name) read.csv(file.path(arguments[1], paste0(name, ".csv")), na.strings = "", stringsAsFactors = TRUE)
threshold <- as.numeric(arguments[2])
truncate_follow_up <- function(d) Surv(pmin(d$time, 5), d$status == 1 & d$time <= 5)

# Tango's interval, with the nuisance parameter found numerically and not by its closed form.
compare_tests <- function(is_new_correct, is_old_correct) {
  n <- length(is_new_correct); gains <- sum(is_new_correct & !is_old_correct); losses <- sum(is_old_correct & !is_new_correct)
  compute_z <- function(delta) {
    compute_loglik <- function(q) gains * log(q + delta) + losses * log(q) + (n - gains - losses) * log(1 - 2 * q - delta)
    q <- optimize(compute_loglik, c(max(0, -delta), (1 - delta) / 2), maximum = TRUE, tol = 1e-12)$maximum
    (gains - losses - n * delta) / sqrt(n * (2 * q + delta - delta^2))
  }
  find_limit <- function(z) uniroot(function(delta) compute_z(delta) - z, c(-0.9, 0.9), tol = 1e-12)$root
  list(estimate = (gains - losses) / n, lower = find_limit(qnorm(0.975)), upper = find_limit(qnorm(0.025)),
       p = mcnemar.test(matrix(c(0, gains, losses, 0), 2), correct = FALSE)$p.value)
}

d <- read_study("paired-binary")
is_new_correct <- (d$risk >= threshold) == d$y; is_old_correct <- (d$old_risk >= threshold) == d$y
gain <- Hmisc::improveProb(d$old_risk, d$risk, d$y)
paired <- list(
  delta_sensitivity = compare_tests(is_new_correct[d$y == 1], is_old_correct[d$y == 1]),
  delta_specificity = compare_tests(is_new_correct[d$y == 0], is_old_correct[d$y == 0]),
  nri_continuous_events = list(estimate = gain$nri.ev), nri_continuous_nonevents = list(estimate = gain$nri.ne))
logistic <- coef(glm(y ~ qlogis(risk), binomial, d))
d <- within(read_study("paired-survival"), link <- log(-log(1 - risk)))
cox <- coxph(truncate_follow_up(d) ~ link, d)
recalibration <- list(
  binary = list(recalibration_intercept = logistic[[1]], recalibration_slope = logistic[[2]]),
  survival = list(recalibration_baseline_survival = summary(survfit(cox, data.frame(link = 0)), times = 5)$surv,
                  recalibration_slope = coef(cox)[[1]]))

impute_study <- function(kind) {
  d <- read_study(paste0("incomplete-", kind))
  predictors <- if (kind == "binary") d else transform(d, hazard = nelsonaalen(d, time, status), time = NULL)
  imputed <- mice(predictors, m = 60, seed = 1, printFlag = FALSE)
  datasets <- lapply(complete(imputed, "all"), transform, per_sd = score / sd(score))
  fit_models <- function(terms) lapply(datasets, function(x) {
    if (kind == "binary") return(glm(reformulate(terms, "y"), binomial, x))
    x$outcome <- truncate_follow_up(d)
    coxph(reformulate(terms, "outcome"), x)
  })
  extended <- fit_models(c("age", "grade", "per_sd"))
  statistics <- mapply(function(a, b) 2 * c(logLik(a) - logLik(b)), extended, fit_models(c("age", "grade")))
  apply_rubins_rules <- function(estimates, variances) {
    pooled <- pool.scalar(estimates, variances)
    list(estimates = unname(estimates), variances = unname(variances), center = pooled$qbar, se = sqrt(pooled$t), df = pooled$df)
  }
  concordance <- sapply(datasets, function(x) {
    if (kind == "binary") { curve <- roc(x$y, x$score, levels = 0:1, direction = "<"); return(c(auc(curve), var(curve))) }
    unlist(concordance(truncate_follow_up(d) ~ x$score, reverse = TRUE)[c("concordance", "var")])
  })
  test <- mitml:::.D2(statistics, 1)
  list(
    adjusted_ratio = apply_rubins_rules(sapply(extended, function(fit) coef(fit)[["per_sd"]]),
                                        sapply(extended, function(fit) vcov(fit)["per_sd", "per_sd"])),
    concordance = apply_rubins_rules(qlogis(concordance[1, ]), concordance[2, ] / (concordance[1, ] * (1 - concordance[1, ]))^2),
    likelihood_ratio = list(statistics = unname(statistics), f = test$F, p = pf(test$F, 1, test$v, lower.tail = FALSE)))
}

answers <- list(paired = paired, recalibration = recalibration, imputed = sapply(c("binary", "survival"), impute_study, simplify = FALSE))
writeLines(jsonlite::toJSON(answers, auto_unbox = TRUE, digits = I(12), pretty = TRUE), arguments[3])
