# Writes the simulated files that test_data_frames.py reads. Run it in this directory. It needs the haven package.
samples <- data.frame(
  id = c("S1", "S2", "S3"),
  site = c(iconv("K\u00f6ln", "UTF-8", "latin1"), "\u0141\u00f3d\u017a", NA),
  grade = factor(c("3", "1", NA), levels = c("3", "1")),
  relapsed = c(TRUE, FALSE, NA),
  number = 1:3,
  code = as.character(c(100000, NA, 7)),
  surgery = as.Date(c("2020-02-29", NA, "1969-12-31")),
  scanned = as.POSIXct(c("2020-03-01 00:30", NA, NA), tz = "Asia/Tokyo")
)
samples$status <- haven::labelled_spss(c(1, 0, 9), c(Dead = 1, Alive = 0), na_values = 9)
samples$bmi <- haven::labelled_spss(c(25.5, -1, NA), na_range = c(-9, -1))
samples$notes <- list(1, 2:3, quote(stop("evaluated")))
counts <- matrix(c(1L, 2L, NA, 4L, 5L, 6L), 2, dimnames = list(c("ESR1", "PGR"), c("S3", "S1", "S2")))
saveRDS(samples, "samples.rds", compress = "xz")
normalise <- function(x) stop("evaluated")
save(samples, counts, normalise, file = "workspace.RData", compress = "bzip2")

# The slots of Bioconductor's ExpressionSet.
setClass("AnnotatedDataFrame", representation(data = "data.frame"))
setClass("ExpressionSet", representation(assayData = "environment", phenoData = "AnnotatedDataFrame"))
phenotypes <- new("AnnotatedDataFrame", data = data.frame(age = c(50, 60, 70), row.names = colnames(counts)))
assays <- list2env(list(exprs = counts / 2), parent = emptyenv())
saveRDS(new("ExpressionSet", assayData = assays, phenoData = phenotypes), "expression_set.rds")
saveRDS(list(raw = counts, scaled = counts / 2), "two_matrices.rds")
saveRDS(structure(list(id = 1:2e9), class = "data.frame"), "long_sequence.rds")

haven::write_sas(samples[c("id", "number", "surgery")], "samples.sas7bdat")
system("gzip -nf samples.sas7bdat")
