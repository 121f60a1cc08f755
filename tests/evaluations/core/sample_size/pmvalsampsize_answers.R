# Writes pmvalsampsize_answers.csv: the sample sizes that the R package pmvalsampsize gives for O/E, the calibration
# slope and the C statistic. Run it in this directory.
library(pmvalsampsize)
cases <- data.frame(
  event_rate = c(0.22, 0.018, 0.43, 0.1, 0.7),
  mean = c(-1.75, -5, -0.33, -2.4, 1.2),
  sd = c(1.47, 1.5, 0.9, 0.7, 1.6),
  auc = c(0.82, 0.8, 0.72, 0.65, 0.92),
  oe_width = c(0.2, 1, 0.22, 0.3, 0.1),
  slope_width = c(0.2, 0.3, 0.4, 0.5, 0.25),
  auc_width = c(0.1, 0.1, 0.08, 0.12, 0.06)
)
sizes <- t(sapply(seq_len(nrow(cases)), function(row) with(cases[row, ], {
  result <- pmvalsampsize(
    type = "b", prevalence = event_rate, cstatistic = auc, lpnormal = c(mean, sd), oeciwidth = oe_width,
    csciwidth = slope_width, cstatciwidth = auc_width
  )
  as.numeric(result$results_table[1:3, 1])
})))
colnames(sizes) <- c("oe_patients", "slope_patients", "auc_patients")
write.csv(cbind(cases, sizes), "pmvalsampsize_answers.csv", row.names = FALSE, quote = FALSE)
