# Prints the values in test_cox_against_r.py. From the repository's root:
#   python tests/models/cox/test_cox_against_r.py | Rscript tests/models/cox/golden.R
library(survival)
d <- read.csv(file("stdin"))
show <- function(name, x) cat(name, "= [", paste(sprintf("%.9g", x), collapse = ", "), "]\n")
report <- function(fit) {
  show("coef", coef(fit))
  show("se", sqrt(diag(vcov(fit))))
  show("log_likelihood", fit$loglik[2])
  show("zph_p", cox.zph(fit)$table[1:3, "p"])
}
report(coxph(Surv(time, event) ~ a + b + c, d))
report(coxph(Surv(entry, time, event) ~ a + b + c, d))
offset <- coxph(Surv(time, event) ~ a, d, init = 1, iter.max = 0, ties = "breslow")
show("hazard", summary(survfit(offset, data.frame(a = 0)), times = c(1, 5, 12))$cumhaz)
both <- concordance(Surv(time, event) ~ a + c, d, reverse = TRUE)
show("c", both$concordance)
show("covariance", both$var)
