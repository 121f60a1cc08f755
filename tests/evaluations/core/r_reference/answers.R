# R's answers for the studies in cases.py, which runs this script. Where R has no function for a method, the method
# is spelled out here in the slowest and plainest way.
# Needs r-cran-{survival,riskregression,proc,rms,metafor,cmprsk,brglm2,pec,geepack,jsonlite}.
suppressMessages(for (name in c("survival", "prodlim", "riskRegression", "pROC", "rms", "metafor", "cmprsk", "brglm2"))
  library(name, character.only = TRUE))
paths <- commandArgs(TRUE)
answers <- list()
z975 <- qnorm(0.975)

begin <- function(case) {
  current <<- case
  read.csv(file.path(paths[1], paste0(case, ".csv")))
}
say <- function(metric, estimate, lower = NULL, upper = NULL, p = NULL, at = NULL, within = 1e-6, ...) {
  values <- lapply(list(estimate = estimate, lower = lower, upper = upper, p = p, ...), function(x) unname(c(x)))
  entry <- c(list(metric = metric, where = as.list(at), tolerance = within), Filter(length, values))
  answers[[current]] <<- c(answers[[current]], list(entry))
}
on_logit <- function(metric, x, variance, ...) {
  limits <- plogis(qlogis(x) + c(-1, 1) * z975 * sqrt(variance) / (x - x^2))
  say(metric, x, limits[1], limits[2], ...)
}
coefficient <- function(metric, fit, name, back = exp, ...) {
  limits <- back(confint.default(fit)[name, ])
  say(metric, back(coef(fit)[name]), limits[1], limits[2], coef(summary(fit))[name, ncol(coef(summary(fit)))], within = 1e-4, ...)
}
proportion <- function(metric, hit, ...) {
  limits <- suppressWarnings(prop.test(sum(hit), length(hit), correct = FALSE))$conf.int
  say(metric, mean(hit), limits[1], limits[2], ...)
}
nested <- function(small, large) anova(small, large, test = "Chisq")[2, ]
last <- function(row) row[[length(row)]]
curved <- function(x) rcspline.eval(x, knots = quantile(x, c(0.1, 0.5, 0.9), na.rm = TRUE), inclx = TRUE)
gaps <- function(gap, ...) for (k in 1:3)
  say(c("ici", "e50", "e90")[k], c(mean(gap), quantile(gap, c(0.5, 0.9)))[k], within = 1e-4, ...)
until <- function(d, end) within(d, { cut <- Surv(pmin(time, end), status == 1 & time <= end); per_sd <- score / sd(score) })
pool <- function(metric, y, v, back, at) {
  fit <- rma(y, v, test = "adhoc", control = list(threshold = 1e-12, maxiter = 5000, stepadj = 0.5))
  reach <- back(fit$b[1] + c(-1, 1) * qt(0.975, fit$k - 2) * sqrt(fit$tau2 + fit$se^2))
  say(metric, back(fit$b[1]), back(fit$ci.lb), back(fit$ci.ub), at = at, within = 1e-4, tau2 = fit$tau2,
      i2 = fit$I2 / 100, q = fit$QE, prediction_lower = reach[1], prediction_upper = reach[2])
}

# Weights that make the state at the horizon a binary outcome.
censoring_weights <- function(d, h) {
  g <- prodlim(Hist(time, status != 0) ~ 1, d, reverse = TRUE)
  before <- function(t) predict(g, times = t - 1e-9)
  ifelse(d$time > h, 1 / predict(g, times = h), ifelse(d$status == 0, 0, 1 / sapply(pmin(d$time, h), before)))
}
at_horizon <- function(d, h, thresholds = NULL) {
  scored <- Score(list(d$risk), Hist(time, status) ~ 1, d[c("time", "status")], times = h, cause = 1, se.fit = FALSE, summary = "ipa")
  say("auc", scored$AUC$score$AUC)
  say("brier", scored$Brier$score$Brier[2])
  say("scaled_brier", scored$Brier$score$IPA[2])
  w <- censoring_weights(d, h)
  case <- d$status == 1 & d$time <= h
  share <- function(x, among) weighted.mean(x[among], w[among])
  say("discrimination_slope", share(d$risk, case) - share(d$risk, !case))
  for (t in thresholds) {
    up <- d$risk >= t
    risk <- timepoints(cuminc(d$time[up], d$status[up]), h)$est[1]
    say("net_benefit", mean(up) * (risk - (1 - risk) * t / (1 - t)), at = list(threshold = t))
    values <- c(sensitivity = share(up, case), specificity = share(!up, !case), ppv = share(case, up),
                npv = share(!case, !up), accuracy = weighted.mean(up == case, w))
    for (name in names(values)) say(name, values[name], at = list(threshold = t))
  }
  if (is.null(d$old_risk) || length(thresholds) < 2) return(invisible())
  against <- c(against = "comparator")
  net <- function(move) c(share(sign(move), case), -share(sign(move), !case))
  moved <- net(findInterval(d$risk, thresholds) - findInterval(d$old_risk, thresholds))
  say("nri", sum(moved), at = against)
  say("nri_events", moved[1], at = against)
  say("nri_nonevents", moved[2], at = against)
  say("nri_continuous", sum(net(d$risk - d$old_risk)), at = against)
  say("idi", share(d$risk - d$old_risk, case) - share(d$risk - d$old_risk, !case), at = against)
  say("delta_brier", sum(w * ((case - d$risk)^2 - (case - d$old_risk)^2)) / nrow(d), at = against)
}
concordances <- function(d, formula = cut ~ score) {
  harrell <- concordance(formula, d, reverse = TRUE)
  on_logit("harrell_c", harrell$concordance, harrell$var)
  say("uno_c", concordance(formula, d, reverse = TRUE, timewt = "n/G2")$concordance)
}
kaplan_meier <- function(d, h, at = NULL) {
  km <- summary(survfit(Surv(time, status) ~ 1, d, conf.type = "log-log"), times = h)
  say("survival", km$surv, km$lower, km$upper, at = at)
  say("risk", 1 - km$surv, 1 - km$upper, 1 - km$lower, at = at)
  km
}
cox_calibration <- function(d, h) {
  d <- until(d, h)
  d$link <- log(-log(1 - d$risk))
  coefficient("calibration_slope", coxph(cut ~ link, d), "link", identity)
  d$bent <- curved(d$link)
  gaps(abs(1 - c(summary(survfit(coxph(cut ~ bent, d, model = TRUE), d, se.fit = FALSE), times = h)$surv) - d$risk))
  km <- kaplan_meier(d, h)
  ratio <- (1 - km$surv) / mean(d$risk) * exp(c(0, -1, 1) * z975 * km$std.err / (1 - km$surv))
  say("oe_ratio", ratio[1], ratio[2], ratio[3])
}
cox_effects <- function(d, h, strata = "1") {
  cox <- function(terms) coxph(reformulate(c(terms, strata), "cut"), d, model = TRUE)
  coefficient("hazard_ratio_per_sd", cox("per_sd"), "per_sd")
  zph <- cox.zph(cox("per_sd"))$table
  say("proportional_hazards", zph[1, "chisq"], p = zph[1, "p"], within = 1e-4)
  for (g in seq_len(max(d$group)))
    coefficient("hazard_ratio", cox("factor(group)"), paste0("factor(group)", g), at = c(group = paste0("g", g)))
  for (g in unique(d$group)) kaplan_meier(d[d$group == g, ], h, c(group = paste0("g", g)))
  test <- survdiff(reformulate(c("group", strata), "cut"), d)
  say("logrank", test$chisq, p = test$pvalue)
  say("median_follow_up", quantile(survfit(Surv(time, status == 0) ~ 1, d), 0.5)$quantile)
}
added <- function(fit, covariates, ratio) {
  test <- nested(fit(covariates), fit(c(covariates, "per_sd")))
  say("likelihood_ratio", test[[intersect(c("Chisq", "Deviance"), names(test))]], p = last(test), within = 1e-4)
  coefficient(paste0("adjusted_", ratio, "_per_sd"), fit(c(covariates, "per_sd")), "per_sd")
  coefficient(paste0("adjusted_", ratio), fit(c(covariates, "factor(group)")), "factor(group)1", at = c(group = "g1"))
}
guidance <- function(d, fit, ratio) {
  z <- sapply(0:2, function(g) {
    own <- fit("arm", d[d$group == g, ])
    coefficient(paste0("treatment_", ratio), own, "arm", at = c(group = paste0("g", g)))
    coef(own)["arm"] / sqrt(vcov(own)["arm", "arm"])
  })
  q <- min(sum(z[z > 0]^2), sum(z[z < 0]^2))
  say("qualitative_interaction", q, p = sum(dbinom(1:2, 2, 0.5) * pchisq(q, 1:2, lower.tail = FALSE)), within = 1e-4)
  for (term in c("factor(group)", "per_sd")) {
    full <- fit(paste(term, "* arm"), d)
    say(if (term == "per_sd") "interaction_per_sd" else "interaction", exp(last(coef(full))),
        p = last(nested(fit(c(term, "arm"), d), full)), within = 1e-4)
  }
}

d <- until(begin("rossi"), Inf)
at_horizon(d, 0.75, 0.2); concordances(d); cox_calibration(d, 0.75); cox_effects(d, 0.75, "strata(arm)")
added(function(terms) coxph(reformulate(c(terms, "strata(arm)"), "cut"), d), c("curved(prio)", "wexp"), "hazard_ratio")
guidance(d, function(terms, part) coxph(reformulate(terms, "cut"), part), "hazard_ratio")

d <- until(begin("lung"), 1)
concordances(d); cox_effects(d, 1, "strata(sex)")
known <- d[!is.na(d$loss), ]
added(function(terms) coxph(reformulate(c(terms, "strata(sex)"), "cut"), known), "curved(loss)", "hazard_ratio")
product <- coxph(cut ~ per_sd + I(per_sd * (sex == 2)) + strata(sex), d)
say("subgroup_interaction", exp(coef(product)[2]), p = last(nested(coxph(cut ~ per_sd + strata(sex), d), product)),
    at = c(subgroup = "sex"), within = 1e-4)

d <- until(begin("yearly"), 5)
at_horizon(d, 5, c(0.25, 0.5)); concordances(d); cox_calibration(d, 5); cox_effects(d, 5)
batched <- concordance(cut ~ score + strata(batch), d, reverse = TRUE)
on_logit("within_batch_harrell_c", batched$concordance, batched$var)
sites <- sapply(split(d, d$site), function(part) {
  own <- concordance(cut ~ score, part, reverse = TRUE)
  on_logit("harrell_c", own$concordance, own$var, at = c(site = part$site[1]))
  km <- summary(survfit(Surv(time, status) ~ 1, part), times = 5)
  c(qlogis(own$concordance), own$var / (own$concordance - own$concordance^2)^2,
    log((1 - km$surv) / mean(part$risk)), (km$std.err / (1 - km$surv))^2)
})
pool("harrell_c", sites[1, ], sites[2, ], plogis, c(pooled = "site"))
pool("oe_ratio", sites[3, ], sites[4, ], exp, c(pooled = "site"))

d <- until(begin("cohorts"), 5)
concordances(d, cut ~ score + strata(cohort)); cox_effects(d, 5, "strata(cohort)")
fits <- lapply(split(d, d$cohort), function(part) coxph(cut ~ per_sd, part))
pool("hazard_ratio_per_sd", sapply(fits, coef), sapply(fits, vcov), exp, c(pooled = "cohort"))

for (case in c("competing_tied", "competing")) {
  d <- until(begin(case), 5)
  at_horizon(d, 5, if (case == "competing_tied") c(0.25, 0.5))
  gray <- cuminc(d$time, d$status, d$group)$Tests
  say("gray", gray[1, "stat"], p = gray[1, "pv"])
  coefficient("hazard_ratio_per_sd", coxph(cut ~ per_sd, d), "per_sd")
  never <- concordance(Surv(ifelse(status == 2, 1e6, time), status == 1 & time <= 5) ~ score, d, reverse = TRUE)
  on_logit("harrell_c", never$concordance, never$var)
  for (g in unique(d$group)) {
    fit <- summary(survfit(Surv(time, factor(status, 0:2)) ~ 1, d[d$group == g, ]), times = 5)
    risk <- fit$pstate[2]
    say("risk", risk, at = c(group = paste0("g", g)), se = fit$std.err[2] / (risk - risk^2))
  }
  d$pseudo <- pseudo(survfit(Surv(time, factor(status, 0:2)) ~ 1, d), times = 5)[, 2]
  d$link <- log(-log(1 - d$risk))
  gee <- function(formula) geepack::geese(formula, id = seq_len(nrow(d)), data = d, mean.link = "cloglog",
                                          scale.fix = TRUE, control = geepack::geese.control(epsilon = 1e-10, maxit = 200))
  slope <- gee(pseudo ~ link)
  limits <- slope$beta[2] + c(-1, 1) * z975 * sqrt(slope$vbeta[2, 2])
  say("calibration_slope", slope$beta[2], limits[1], limits[2], within = 1e-4)
  gaps(abs(1 - exp(-exp(cbind(1, curved(d$link)) %*% gee(pseudo ~ curved(link))$beta)) - d$risk))
}
say("uno_c", pec::cindex(list(matrix(d$risk)), Hist(time, status) ~ 1, d, eval.times = 5, cause = 1, verbose = FALSE)$AppCindex[[1]])

d <- within(begin("binary"), { per_sd <- score / sd(score); link <- qlogis(risk) })
curve <- function(x, y = d$y) roc(y, x, levels = 0:1, direction = "<")
on_logit("auc", c(auc(curve(d$score))), var(curve(d$score)))
paired <- roc.test(curve(d$score), curve(d$old), paired = TRUE)
say("delta_auc", -diff(paired$estimate), paired$conf.int[1], paired$conf.int[2], paired$p.value, c(against = "comparator"))
gain <- improveProb(d$old_risk, d$risk, d$y)
say("nri_continuous", gain$nri, at = c(against = "comparator")); say("idi", gain$idi, at = c(against = "comparator"))
coefficient("calibration_slope", glm(y ~ link, binomial, d), "link", identity)
coefficient("calibration_intercept", glm(y ~ offset(link), binomial, d), "(Intercept)", identity)
gaps(abs(fitted(glm(y ~ curved(link), binomial, d)) - d$risk))
coefficient("odds_ratio", glm(y ~ group + site, binomial, d), "group", at = c(group = "g1"))
added(function(terms) glm(reformulate(c(terms, "site"), "y"), binomial, d), "curved(age)", "odds_ratio")
proportion("sensitivity", d$group[d$y == 1] == 1); proportion("npv", d$y[d$group == 0] == 0)
proportion("accuracy", d$y == (d$risk >= 0.3), at = list(threshold = 0.3))
decile <- cut(d$risk, unique(quantile(d$risk, 0:10 / 10)), include.lowest = TRUE)
observed <- xtabs(cbind(1 - d$y, d$y) ~ decile); expected <- xtabs(cbind(1 - d$risk, d$risk) ~ decile)
chi2 <- sum((observed - expected)^2 / expected)
say("hosmer_lemeshow", chi2, p = pchisq(chi2, nlevels(decile), lower.tail = FALSE))
sorted <- sort(d$risk); residual <- (d$y - d$risk) / sqrt(d$risk * (1 - d$risk))
say("le_cessie", mean(sapply(d$risk, function(r) {
  ends <- sorted[pmin(pmax(range(which(sorted == r)) + c(-10, 10), 1), nrow(d))]
  near <- residual[d$risk >= ends[1] & d$risk <= ends[2]]
  mean(near)^2 * length(near)
})))
sites <- sapply(split(d, d$site), function(part) { own <- curve(part$score, part$y); c(auc(own), var(own)) })
pool("auc", qlogis(sites[1, ]), sites[2, ] / (sites[1, ] - sites[1, ]^2)^2, plogis, c(pooled = "site"))

d <- within(begin("binary_trial"), per_sd <- score / sd(score))
guidance(d, function(terms, part) glm(reformulate(terms, "y"), binomial, part), "odds_ratio")
top <- split(d$y[d$group == 2], d$arm[d$group == 2])
wilson <- sapply(top, function(y) prop.test(sum(y), length(y), correct = FALSE)$conf.int - mean(y))
difference <- diff(sapply(top, mean))
say("risk_difference", difference, difference - sqrt(wilson[1, 2]^2 + wilson[2, 1]^2),
    difference + sqrt(wilson[2, 2]^2 + wilson[1, 1]^2), at = c(group = "g2"))

d <- begin("case_control")
sens <- mean(d$group[d$y == 1]); spec <- mean(1 - d$group[d$y == 0]); cases <- sum(d$y); controls <- sum(1 - d$y)
mercaldo <- function(metric, odds, variance) on_logit(metric, odds / (1 + odds), variance * (odds / (1 + odds)^2)^2)
mercaldo("ppv", 0.04 * sens / (0.96 * (1 - spec)), (1 - sens) / sens / cases + spec / (1 - spec) / controls)
mercaldo("npv", 0.96 * spec / (0.04 * (1 - sens)), sens / (1 - sens) / cases + (1 - spec) / spec / controls)
proportion("sensitivity", d$group[d$y == 1] == 1)
w <- ifelse(d$y == 1, 0.04 / cases, 0.96 / controls)
say("brier", sum(w * (d$y - d$risk)^2)); say("oe_ratio", 0.04 / sum(w * d$risk))
say("net_benefit", sum(w * (d$risk >= 0.05) * ifelse(d$y == 1, 1, -0.05 / 0.95)), at = list(threshold = 0.05))
say("calibration_intercept", coef(glm(y ~ offset(qlogis(risk)), quasibinomial, d, weights = w * nrow(d))), within = 1e-4)

# `penalised` takes the group's coefficient and then the others'.
firth <- function(metric, penalised, others) {
  profile <- function(b) if (others == 0) penalised(b) else
    optim(rep(0, others), function(rest) penalised(c(b, rest)), method = "BFGS", control = list(fnscale = -1, reltol = 1e-14))$value
  best <- optimize(profile, c(0, 8), maximum = TRUE, tol = 1e-8)
  edge <- function(range) uniroot(function(b) 2 * (best$objective - profile(b)) - z975^2, range, tol = 1e-9)$root
  say(metric, exp(best$maximum), exp(edge(c(-2, best$maximum))), exp(edge(c(best$maximum, 12))),
      pchisq(2 * (best$objective - profile(0)), 1, lower.tail = FALSE), c(group = "g1"), 1e-4)
}
d <- within(begin("separated_binary"), age <- c(scale(age)))
logistic <- function(x) function(b) {
  p <- plogis(c(x %*% b))
  sum(dbinom(d$y, 1, p, log = TRUE)) + log(det(crossprod(x * sqrt(p * (1 - p))))) / 2
}
firth("odds_ratio", logistic(cbind(d$group, 1)), 1); firth("adjusted_odds_ratio", logistic(cbind(d$group, 1, d$age)), 2)
say("adjusted_odds_ratio", exp(coef(glm(y ~ group + age, binomial, d, method = "brglmFit", type = "AS_mean"))["group"]),
    at = c(group = "g1"), within = 1e-4)
coefficient("adjusted_odds_ratio_per_sd", glm(y ~ age + scale(score), binomial, d), "scale(score)")

d <- within(until(begin("separated_survival"), 5), age <- c(scale(age)))
partial <- function(formula) function(b) {
  fit <- suppressWarnings(coxph(formula, d, init = b, iter.max = 0))
  fit$loglik[1] - log(det(fit$var)) / 2
}
firth("hazard_ratio", partial(cut ~ group), 0); firth("adjusted_hazard_ratio", partial(cut ~ group + age), 1)
followed <- sum(d$group == 0 & d$time >= 5)
say("survival", 1, binom.test(followed, followed)$conf.int[1], 1, at = c(group = "g0"))

d <- begin("replicated")
d <- d[d$patient %in% d$patient[duplicated(d$patient)], ]
table <- anova(lm(score ~ patient, d)); sizes <- table(d$patient)
typical <- (nrow(d) - sum(sizes^2) / nrow(d)) / (length(sizes) - 1)
f <- table$F[1] / c(1, qf(c(0.975, 0.025), table$Df[1], table$Df[2]))
icc <- (f - 1) / (f + typical - 1)
say("replicate_icc", icc[1], icc[2], icc[3])

# rms draws each resample with one call to `sample`, so the same seed gives the test the same resamples.
optimism <- function(d, fit, indexes) {
  d <- within(d, { knot <- curved(age)[, 2]; grade <- factor(grade) })
  set.seed(1); counts <- t(replicate(12, tabulate(sample(nrow(d), replace = TRUE), nrow(d))))
  models <- lapply(list(established = NULL, extended = "score"), function(extra) {
    model <- fit(c("age", "knot", "grade", extra), d)
    set.seed(1); corrected <- validate(model, B = 12)[indexes, "index.corrected"]
    as.list(setNames(ifelse(indexes == "Dxy", (corrected + 1) / 2, corrected), names(indexes)))
  })
  answers[[current]] <<- list(counts = apply(counts, 1, paste, collapse = ""), models = models)
}
optimism(begin("optimism_binary"), function(terms, d) lrm(reformulate(terms, "y"), d, x = TRUE, y = TRUE, eps = 1e-9),
         c(auc = "Dxy", calibration_slope = "Slope", brier = "B"))
optimism(until(begin("optimism_survival"), 5), function(terms, d) cph(reformulate(terms, "cut"), d, x = TRUE, y = TRUE, eps = 1e-8, tol = 1e-12),
         c(harrell_c = "Dxy", calibration_slope = "Slope"))

lines <- sapply(names(answers), function(case) {
  json <- function(x) jsonlite::toJSON(x, auto_unbox = TRUE, digits = I(10))
  body <- if (is.null(names(answers[[case]]))) paste0("[\n  ", paste(sapply(answers[[case]], json), collapse = ",\n  "), "\n]") else json(answers[[case]])
  paste0('"', case, '": ', body)
})
writeLines(c("{", paste(lines, collapse = ",\n"), "}"), paths[2])
