# R baselines for the statistics benchmarks: Rscript peers.R TASK DIRECTORY. Prints each metric's values and seconds
# per resample as JSON. Each metric uses the fastest available call, without standard errors.
suppressMessages(for (name in c("survival", "prodlim", "riskRegression", "pROC", "rms")) library(name, character.only = TRUE))
arguments <- commandArgs(TRUE)
read_input <- function(name, ...) read.csv(file.path(arguments[2], name), ...)
patients <- read_input("patients.csv")
draws <- as.matrix(read_input("draws.csv", header = FALSE)) + 1

time_metric <- function(metric, inputs) {
  metric(inputs[[1]])
  seconds <- system.time(values <- sapply(inputs, metric))[["elapsed"]]
  list(values = unname(c(values)), seconds = seconds / length(inputs))
}
time_resamples <- function(metrics) lapply(metrics, time_metric, lapply(seq_len(nrow(draws)), function(b) patients[draws[b, ], ]))
truncate_follow_up <- function(d) Surv(pmin(d$time, 5), d$status == 1 & d$time <= 5)
fit_cox <- function(x, y, ...) coxph.fit(matrix(x), y, NULL, NULL, NULL, coxph.control(), NULL, "efron", NULL, resid = FALSE)
score_at_five_years <- function(d, metric) Score(list(d$risk), Hist(time, status) ~ 1, d[c("time", "status")], times = 5,
                                     metrics = metric, se.fit = FALSE, null.model = FALSE, contrasts = FALSE)
time_validation <- function(fit, outcome) {
  patients$knot <- rcspline.eval(patients$age, knots = quantile(patients$age, c(0.1, 0.5, 0.9)))
  patients$grade <- factor(patients$grade)
  patients$truncated <- if (outcome == "truncated") truncate_follow_up(patients)
  validate_models <- function(resamples) sapply(list(NULL, "score"), function(extra_term) {
    model <- fit(reformulate(c("age", "knot", "grade", "nodes", extra_term), outcome), patients, x = TRUE, y = TRUE)
    (validate(model, B = resamples)["Dxy", "index.corrected"] + 1) / 2
  })
  validate_models(2)
  seconds <- system.time(values <- validate_models(nrow(draws)))[["elapsed"]]
  list(optimism = list(values = values, seconds = seconds / nrow(draws)))
}

result <- switch(arguments[1],
  survival = time_resamples(list(
    harrell_c = function(d) concordancefit(truncate_follow_up(d), d$score, reverse = TRUE, std.err = FALSE)$concordance,
    uno_c = function(d) concordancefit(truncate_follow_up(d), d$score, reverse = TRUE, timewt = "n/G2", std.err = FALSE)$concordance,
    auc = function(d) score_at_five_years(d, "auc")$AUC$score$AUC,
    brier = function(d) score_at_five_years(d, "brier")$Brier$score$Brier,
    oe_ratio = function(d) {
      km <- survfit(truncate_follow_up(d) ~ 1, se.fit = FALSE)
      (1 - min(km$surv)) / mean(d$risk)
    },
    calibration_slope = function(d) fit_cox(log(-log(1 - d$risk)), truncate_follow_up(d))$coefficients)),
  binary = time_resamples(list(
    auc = function(d) c(roc(d$y, d$score, levels = 0:1, direction = "<")$auc),
    auc = function(d) somers2(d$score, d$y)[["C"]],
    brier = function(d) mean((d$y - d$risk)^2),
    calibration_intercept = function(d) glm.fit(matrix(1, nrow(d)), d$y, offset = qlogis(d$risk), family = binomial())$coefficients,
    calibration_slope = function(d) lrm.fit(qlogis(d$risk), d$y, eps = 1e-4)$coefficients[[2]])),
  optimism_survival = time_validation(cph, "truncated"),
  optimism_binary = time_validation(lrm, "y"),
  random_signatures = {
    features <- as.matrix(read_input("features.csv"))
    outcome <- truncate_follow_up(patients)
    list(random_signatures = time_metric(function(set) fit_cox(prcomp(features[, set], scale. = TRUE, rank. = 1)$x, outcome)$score,
                                   asplit(draws, 1)))
  })
cat(jsonlite::toJSON(unname(Map(c, metric = names(result), result)), auto_unbox = TRUE, digits = NA))
