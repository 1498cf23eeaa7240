# Random slopes on the pooled rows: Rscript slopes.R FOLDER
# Prints lme4's version, the seconds that the fit alone took, and a prediction for each test row.
suppressMessages(library(lme4))

folder <- commandArgs(trailingOnly = TRUE)[1]
train <- read.csv(file.path(folder, "train.csv"))
test <- read.csv(file.path(folder, "test.csv"))

features <- Filter(function(name) sd(train[[name]]) > 0, setdiff(names(train), c("site", "target")))
scaled <- scale(train[features])
test[features] <- scale(test[features], attr(scaled, "scaled:center"), attr(scaled, "scaled:scale"))
train[features] <- scaled
terms <- paste(features, collapse = " + ")
model <- as.formula(sprintf("target ~ %s + (1 + %s || site)", terms, terms))

# lme4's own advice for speed: no derivatives for its convergence check, and nAGQ = 0.
seconds <- system.time(
  fit <- if (all(train$target %in% 0:1)) {
    glmer(model, train, binomial, glmerControl("nloptwrap", calc.derivs = FALSE), nAGQ = 0)
  } else {
    lmer(model, train, control = lmerControl(calc.derivs = FALSE))
  }
)[["elapsed"]]
writeLines(c(format(packageVersion("lme4")), seconds, predict(fit, test)))
