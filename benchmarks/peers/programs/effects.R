# Two classes with random slopes, by glmer's defaults, as for publication: Rscript effects.R TABLE
# Prints the seconds that the fit alone took.
suppressMessages(library(lme4))

rows <- read.csv(commandArgs(trailingOnly = TRUE)[1])
x <- scale(model.matrix(~., rows[setdiff(names(rows), c("site", "target"))])[, -1])
terms <- paste(colnames(x), collapse = " + ")
model <- as.formula(sprintf("target ~ %s + (1 + %s || site)", terms, terms))
rows <- data.frame(rows[c("site", "target")], x)
cat(system.time(glmer(model, rows, binomial))[["elapsed"]])
