# All correlations between two sets of specimens, which is the first step of doppelgangR.
# Arguments: two files of doubles (one specimen per column), the feature count, and the number of pairs to return.
arguments <- commandArgs(trailingOnly = TRUE)
read_matrix <- function(path) matrix(readBin(path, "double", file.size(path) / 8), nrow = as.integer(arguments[3]))
first <- read_matrix(arguments[1])
second <- read_matrix(arguments[2])
seconds <- system.time(correlations <- cor(first, second))[["elapsed"]]
top_indices <- order(correlations, decreasing = TRUE)[1:as.integer(arguments[4])]
cat(jsonlite::toJSON(list(seconds = seconds, pairs = arrayInd(top_indices, dim(correlations)) - 1), auto_unbox = TRUE))
