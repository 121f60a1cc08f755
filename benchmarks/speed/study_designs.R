# The R baselines of study_designs.py. Prints each metric's values on the given resamples, and CPU seconds per resample.
library(survival)
arguments <- commandArgs(TRUE)
patients <- read.csv(file.path(arguments[2], "patients.csv"))
counts <- as.matrix(read.csv(file.path(arguments[2], "counts.csv"), header = FALSE))
horizon <- 5
if (!is.null(patients$time)) {
  patients$event <- as.integer(patients$status == 1 & patients$time <= horizon)
  patients$lp <- log(-log(1 - patients$risk))
}

compute_outcome_weights <- function(d) {
  censoring <- survfit(Surv(time, 1 - status) ~ 1, d, weights = weight, se.fit = FALSE, robust = FALSE)
  G <- stepfun(censoring$time, c(1, censoring$surv))
  d$weight * ifelse(d$event == 1, 1 / G(d$time), (d$time > horizon) / G(horizon))
}
compute_set_concordance <- function(d, score) concordance(y ~ score + strata(set), cbind(d, score), std.err = FALSE)$concordance
compute_fitted_score <- function(d, fit) drop(as.matrix(d[c("age", "marker")]) %*% coef(fit))

statistics <- switch(arguments[1],
  "case-cohort" = list(
    harrell_c = function(d) concordance(Surv(time, event) ~ score, d, weights = weight, reverse = TRUE, std.err = FALSE)$concordance,
    auc = function(d) concordance(event ~ score, d, weights = compute_outcome_weights(d), std.err = FALSE)$concordance,
    brier = function(d) sum(compute_outcome_weights(d) * (d$event - d$risk)^2) / sum(d$weight),
    oe_ratio = function(d) {
      fit <- survfit(Surv(time, event) ~ 1, d, weights = weight, se.fit = FALSE, robust = FALSE)
      (1 - min(fit$surv)) / weighted.mean(d$risk, d$weight)
    },
    calibration_slope = function(d) coef(coxph(Surv(time, event) ~ lp, d, weights = weight, robust = FALSE))),
  "delayed entry" = list(
    harrell_c = function(d) concordance(Surv(entry, time, event) ~ score, d, reverse = TRUE, std.err = FALSE)$concordance,
    calibration_slope = function(d) coef(coxph(Surv(entry, time, event) ~ lp, d))),
  "matched sets" = list(optimism = function(d) {
    # Each copy of a set is its own stratum.
    d <- data.frame(y = d$y, age = d$age, marker = d$score, set = d$matched_set * 100 + d$copy)
    original <- with(patients, data.frame(y, age, marker = score, set = matched_set))
    fit <- clogit(y ~ age + marker + strata(set), d)
    compute_set_concordance(d, compute_fitted_score(d, fit)) - compute_set_concordance(original, compute_fitted_score(original, fit))
  }))

resamples <- lapply(seq_len(nrow(counts)), function(index) {
  cbind(patients[rep(seq_len(ncol(counts)), counts[index, ]), ], copy = sequence(counts[index, ]))
})
results <- lapply(names(statistics), function(metric) {
  statistics[[metric]](resamples[[1]])
  seconds <- system.time(values <- sapply(resamples, statistics[[metric]]))[["user.self"]]
  list(metric = metric, values = unname(values), seconds = seconds / length(resamples))
})
cat(jsonlite::toJSON(results, auto_unbox = TRUE, digits = NA))
