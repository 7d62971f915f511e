# Prints R's answers for a table of scores as JSON. `Rscript mice.R TABLE clmm` fits the mixed models alone, for timing.
arguments <- commandArgs(TRUE)
scores <- read.csv(arguments[1])
units <- setdiff(names(scores), c("image", "animal", "rater", "pain"))
mixed <- function(unit) {
  rows <- scores[!is.na(scores[[unit]]), ]
  rows$level <- ordered(rows[[unit]])
  rows$animal <- factor(rows$animal)
  rows$rater <- factor(rows$rater)
  full <- ordinal::clmm(level ~ pain + (1 | rater) + (1 | animal), data = rows)
  null <- ordinal::clmm(level ~ 1 + (1 | rater) + (1 | animal), data = rows)
  list(
    pain = unname(full$beta), standard_error = sqrt(vcov(full)["pain", "pain"]), thresholds = unname(full$alpha),
    sd = list(animal = full$ST$animal[1], rater = full$ST$rater[1]),
    log_likelihood = full$logLik, chi_squared = 2 * (full$logLik - null$logLik)
  )
}
icc <- function(unit) {
  wide <- tapply(scores[[unit]], list(scores$image, scores$rater), mean)
  wide <- wide[rowSums(!is.na(wide)) > 0, colSums(!is.na(wide)) > 0]
  found <- psych::ICC(as.data.frame(wide), lmer = TRUE)$results
  list(single = found$ICC[2], value = found$ICC[5], low = found$`lower bound`[5], high = found$`upper bound`[5])
}
answers <- list(clmm = sapply(units, mixed, simplify = FALSE))
if (length(arguments) == 1) {
  answers$icc <- sapply(units, icc, simplify = FALSE)
  levels <- as.data.frame(lapply(na.omit(scores[units]), factor))
  answers$mca <- list(eigenvalues = unname(FactoMineR::MCA(levels, graph = FALSE)$eig[, 1]))
}
cat(jsonlite::toJSON(answers, auto_unbox = TRUE, digits = 5, pretty = TRUE), "\n")
