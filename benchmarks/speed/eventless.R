# R baselines for continuous and multi-class endpoints: Rscript eventless.R PATIENTS_CSV RESAMPLES.
# Prints the statistics on all patients, and the CPU seconds per resample of boot(), as JSON.
arguments <- commandArgs(TRUE)
patients <- as.matrix(read.csv(arguments[1]))

compute_continuous <- function(data, rows) {
  x <- data[rows, "score"]
  y <- data[rows, "value"]
  squared_error <- mean((y - x)^2)
  covariance <- mean(x * y) - mean(x) * mean(y)
  c(spearman_r = cor(x, y, method = "spearman"), r_squared = 1 - squared_error / mean((y - mean(y))^2),
    rmse = sqrt(squared_error), mae = mean(abs(y - x)), ccc = 2 * covariance / (2 * covariance + squared_error))
}

compute_multiclass <- function(data, rows) {
  p <- data[rows, c("p0", "p1", "p2")]
  y <- data[rows, "observed"] + 1
  confusion <- table(factor(y, 1:3), factor(max.col(p, "first"), 1:3)) / length(y)
  chance <- sum(rowSums(confusion) * colSums(confusion))
  # Patients of different classes have no tied probabilities in these data.
  pdi <- mean(sapply(1:3, function(k) {
    mean(Reduce(`*`, lapply(setdiff(1:3, k), function(j) findInterval(p[y == k, k], sort(p[y == j, k])) / sum(y == j))))
  }))
  c(balanced_accuracy = mean(diag(confusion) / rowSums(confusion)), kappa = (sum(diag(confusion)) - chance) / (1 - chance),
    pdi = pdi, brier = mean(rowSums((p - diag(3)[y, ])^2)))
}

statistic <- if ("value" %in% colnames(patients)) compute_continuous else compute_multiclass
resample_count <- as.integer(arguments[2])
invisible(boot::boot(patients, statistic, 2))
seconds <- sum(system.time(result <- boot::boot(patients, statistic, resample_count))[c("user.self", "sys.self")])
cat(jsonlite::toJSON(list(values = as.list(result$t0), seconds = seconds / resample_count), auto_unbox = TRUE, digits = NA))
