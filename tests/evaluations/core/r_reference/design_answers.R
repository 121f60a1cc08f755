# R's answers for the studies in design_cases.py, which runs this script. Needs r-cran-{survival,jsonlite}.
library(survival)
paths <- commandArgs(TRUE)
answers <- list()
horizon <- 5

read_case <- function(name) {
  case_name <<- name
  d <- read.csv(file.path(paths[1], paste0(name, ".csv")))
  if (is.null(d$weight)) d$weight <- 1
  if (is.null(d$entry)) d$entry <- 0
  n <- nrow(d)
  d$per_sd <- d$score / sqrt(cov.wt(cbind(d$score), d$weight, method = "ML")$cov[1] * n / (n - 1))
  if (!is.null(d$time)) d$event <- as.integer(d$status == 1 & d$time <= horizon)
  d
}
record <- function(metric, estimate, ..., where = NULL, tolerance = 1e-6) {
  values <- lapply(list(estimate = estimate, ...), function(value) unname(c(value)))
  entry <- c(list(metric = metric, where = as.list(where), tolerance = tolerance), values)
  answers[[case_name]] <<- c(answers[[case_name]], list(entry))
}
record_wald <- function(metric, fit, term, ...) {
  limits <- exp(confint.default(fit)[term, ])
  record(metric, exp(coef(fit)[term]), lower = limits[1], upper = limits[2], tolerance = 1e-5, ...)
}
record_concordance <- function(metric, fit, has_variance = TRUE, ...) {
  value <- fit$concordance
  if (has_variance) record(metric, value, se = sqrt(fit$var) / (value - value^2), ...) else record(metric, value, ...)
}
compute_weighted_auc <- function(score, case, control, weight) {
  pair_weight <- outer(weight[case], weight[control])
  sum(pair_weight * (sign(outer(score[case], score[control], "-")) + 1) / 2) / sum(pair_weight)
}
# survfit's robust standard error is the infinitesimal jackknife, which is the variance under independent sampling.
record_risks <- function(d, is_weighted) {
  for (code in 0:1) {
    rows <- d[d$group == code, ]; rows$id <- seq_len(nrow(rows)); where <- c(group = paste0("g", code))
    if (any(d$status == 2)) {
      fit <- survfit(Surv(entry, time, factor(status, 0:2)) ~ 1, rows, weights = weight, id = id)
      record("risk", summary(fit, times = horizon)$pstate[2], where = where)
    } else if (is_weighted) {
      fit <- survfit(Surv(entry, time, status) ~ 1, rows, weights = weight, id = id, influence = TRUE)
      index <- findInterval(horizon, fit$time); value <- fit$surv[index]
      record("survival", value, se = fit$std.err[index] / (value - value^2), where = where)
    } else {
      km <- summary(survfit(Surv(entry, time, status) ~ 1, rows, conf.type = "log-log"), times = horizon)
      record("survival", km$surv, lower = km$lower, upper = km$upper, where = where)
    }
  }
}
fit_cox <- function(d, terms) coxph(reformulate(terms, "Surv(entry, time, event)"), d, weights = d$weight)

for (name in c("weighted_survival", "weighted_competing", "weighted_truncated")) {
  d <- read_case(name)
  record_risks(d, TRUE)
  record("hazard_ratio", exp(coef(fit_cox(d, "group"))), where = c(group = "g1"))
  record("hazard_ratio_per_sd", exp(coef(fit_cox(d, "per_sd"))))
  record("adjusted_hazard_ratio_per_sd", exp(coef(fit_cox(d, c("age", "per_sd")))[2]))
  if (name == "weighted_competing") next
  record("calibration_slope", coef(fit_cox(d, "log(-log(1 - risk))")))
  record_concordance("harrell_c", concordance(Surv(entry, time, event) ~ score, d, weights = weight, reverse = TRUE), FALSE)
  if (name == "weighted_truncated") next
  censoring <- survfit(Surv(time - 1e-4 * status, 1 - status) ~ 1, d, weights = weight)
  G <- stepfun(censoring$time, c(1, censoring$surv)); case <- d$event == 1; control <- d$time > horizon
  w <- d$weight * ifelse(case, 1 / G(d$time - 2e-4), control / G(horizon))
  record("auc", compute_weighted_auc(d$score, case, control, w))
  record("brier", sum(w * (case - d$risk)^2) / sum(d$weight))
  record("oe_ratio", sum(w * case) / sum(d$weight * d$risk))
  record("ppv", weighted.mean(case, w * (d$group == 1)))
  record("specificity", weighted.mean(d$group == 0, w * control))
}

d <- read_case("weighted_binary")
fit_logistic <- function(formula) glm(formula, quasibinomial, d, weights = weight)
record("auc", compute_weighted_auc(d$score, d$y == 1, d$y == 0, d$weight))
record("odds_ratio", exp(coef(fit_logistic(y ~ group))[2]), where = c(group = "g1"))
record("adjusted_odds_ratio_per_sd", exp(coef(fit_logistic(y ~ age + per_sd))[3]))
record("calibration_slope", coef(fit_logistic(y ~ qlogis(risk)))[2])
record("calibration_intercept", coef(fit_logistic(y ~ offset(qlogis(risk)))))
negative <- d[d$group == 0, ]; npv <- weighted.mean(1 - negative$y, negative$weight)
se <- sqrt(sum((negative$weight * (1 - negative$y - npv))^2)) / sum(negative$weight) / (npv - npv^2)
record("npv", npv, se = se)
record("risk", 1 - npv, se = se, where = c(group = "g0"))

for (name in c("truncated_survival", "truncated_competing")) {
  d <- read_case(name)
  record_risks(d, FALSE)
  record_wald("hazard_ratio", fit_cox(d, "group"), "group", where = c(group = "g1"))
  record_wald("adjusted_hazard_ratio_per_sd", fit_cox(d, c("age", "per_sd")), "per_sd")
  record("likelihood_ratio", 2 * (fit_cox(d, c("age", "per_sd"))$loglik[2] - fit_cox(d, "age")$loglik[2]))
  # The score test of the exact partial likelihood is the log-rank test. Each risk set is one stratum.
  risk_sets <- do.call(rbind, lapply(unique(d$time[d$event == 1]), function(t) {
    with(d[d$entry < t & d$time >= t, ], data.frame(t, group, case = event * (time == t)))
  }))
  record("logrank", clogit(case ~ group + strata(t), risk_sets)$score)
  if (name == "truncated_competing") next
  record_concordance("harrell_c", concordance(Surv(entry, time, event) ~ score, d, reverse = TRUE))
  fit <- coxph(Surv(entry, time, event) ~ per_sd, d)
  record("proportional_hazards", cox.zph(fit)$table[1, "chisq"], tolerance = 1e-4)
}

for (name in c("variable_sets", "nested_sets")) {
  d <- read_case(name); is_nested <- name == "nested_sets"; ratio <- if (is_nested) "hazard_ratio" else "odds_ratio"
  d$case <- if (is_nested) d$event * !duplicated(d$matched_set) else d$y
  record_wald(ratio, clogit(case ~ group + strata(matched_set), d), "group", where = c(group = "g1"))
  record_wald(paste0(ratio, "_per_sd"), clogit(case ~ per_sd + strata(matched_set), d), "per_sd")
  extended <- clogit(case ~ age + per_sd + strata(matched_set), d)
  record_wald(paste0("adjusted_", ratio, "_per_sd"), extended, "per_sd")
  record("likelihood_ratio", 2 * (extended$loglik[2] - clogit(case ~ age + strata(matched_set), d)$loglik[2]))
  fit <- concordance(case ~ score + strata(matched_set), d, keepstrata = TRUE)
  concordant <- fit$count[, "concordant"] + fit$count[, "tied.x"] / 2; compared <- rowSums(fit$count[, 1:3])
  fit$var <- sum((concordant - fit$concordance * compared)^2) / sum(compared)^2
  record_concordance("within_set_concordance", fit)
  record_concordance(if (is_nested) "harrell_c" else "auc", fit)
}

cohort <- read_case("case_cohort"); cohort$id <- seq_len(nrow(cohort))
d <- cohort[cohort$status == 1 | cohort$subcohort == 1, ]
fits <- list(
  case_cohort = cch(Surv(time, status) ~ group, d, subcoh = ~subcohort, id = ~id, cohort.size = nrow(cohort), method = "LinYing"),
  stratified_case_cohort = cch(Surv(time, status) ~ group, d, subcoh = ~subcohort, id = ~id, stratum = ~stratum,
                               cohort.size = table(cohort$stratum), method = "II.Borgan"))
for (case_name in names(fits)) {
  record("hazard_ratio", exp(coef(fits[[case_name]])), se = sqrt(fits[[case_name]]$var), where = c(group = "g1"))
}

lines <- sapply(names(answers), function(name) {
  entries <- sapply(answers[[name]], jsonlite::toJSON, auto_unbox = TRUE, digits = I(10))
  paste0('"', name, '": [\n  ', paste(entries, collapse = ",\n  "), "\n]")
})
writeLines(c("{", paste(lines, collapse = ",\n"), "}"), paths[2])
