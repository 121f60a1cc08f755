# The R baseline of the imputation benchmark: Rscript imputation.R PATIENTS_CSV DATASETS CYCLES TIMED_RESAMPLES.
# Prints the CPU seconds of mice and of one resample, and each metric's mean over the datasets, as JSON.
suppressMessages(for (name in c("survival", "prodlim", "riskRegression", "mice")) library(name, character.only = TRUE))
arguments <- commandArgs(TRUE)
patients <- read.csv(arguments[1])
measure_cpu_seconds <- function(expression) sum(system.time(expression)[1:2])

imputation_seconds <- measure_cpu_seconds({
  predictors <- transform(patients, hazard = nelsonaalen(patients, time, status), time = NULL)
  imputed <- mice(predictors, m = as.integer(arguments[2]), maxit = as.integer(arguments[3]), seed = 1, printFlag = FALSE)
  datasets <- lapply(complete(imputed, "all"), function(d) {
    transform(d, time = patients$time, score = (marker + albumin) / 2, risk = 1 - 0.7^exp((marker + albumin) / 2))
  })
})

# The same calls as in peers.R, without standard errors.
compute_metrics <- function(d) {
  outcome <- Surv(pmin(d$time, 5), d$status == 1 & d$time <= 5)
  scores <- Score(list(d$risk), Hist(time, status) ~ 1, d[c("time", "status")], times = 5, metrics = c("auc", "brier"),
                  se.fit = FALSE, null.model = FALSE, contrasts = FALSE)
  c(harrell_c = concordancefit(outcome, d$score, reverse = TRUE, std.err = FALSE)$concordance,
    uno_c = concordancefit(outcome, d$score, reverse = TRUE, timewt = "n/G2", std.err = FALSE)$concordance,
    auc = scores$AUC$score$AUC, brier = scores$Brier$score$Brier,
    oe_ratio = (1 - min(survfit(outcome ~ 1, se.fit = FALSE)$surv)) / mean(d$risk),
    calibration_slope = coxph.fit(matrix(d$score), outcome, NULL, NULL, NULL, coxph.control(), NULL, "efron", NULL,
                                  resid = FALSE)$coefficients[[1]])
}
values <- rowMeans(sapply(datasets, compute_metrics))
resample_count <- as.integer(arguments[4])
resampling_seconds <- measure_cpu_seconds(
  for (index in seq_len(resample_count)) compute_metrics(datasets[[1]][sample(nrow(patients), replace = TRUE), ]))
cat(jsonlite::toJSON(list(imputation_seconds = imputation_seconds, resample_seconds = resampling_seconds / resample_count,
                          values = as.list(values)), auto_unbox = TRUE, digits = NA))
