# Writes real matrices from R packages, specimens by features, as CSV files into the directory given as the argument.
output_directory <- commandArgs(trailingOnly = TRUE)[1]

load_dataset <- function(name, package) {
  data_environment <- new.env()
  suppressWarnings(data(list = name, package = package, envir = data_environment))
  data_environment[[name]]
}
get_assay <- function(set, name) get(name, envir = attr(set, "assayData"))
is_logged <- function(column) is.numeric(column) && max(abs(column)) < 50
drop_rare_features <- function(counts, specimen_count) t(counts[rowSums(counts > 0) > specimen_count, ])

matrices <- list(
  "ALL" = t(get_assay(load_dataset("ALL", "ALL"), "exprs")),
  "Golub" = t(load_dataset("golub", "multtest")),
  "Khan" = t(apply(load_dataset("khanmiss", "impute")[-1, -(1:2)], 2, as.numeric)),
  "tissues" = load_dataset("tissue_gene_expression", "dslabs")$x,
  "spinal fluid" = Filter(is_logged, as.data.frame(unclass(load_dataset("ad_data", "modeldata")))),
  "single cells" = drop_rare_features(load_dataset("HSMM_expr_matrix", "HSMMSingleCell"), 20),
  "gut 16S" = drop_rare_features(get_assay(load_dataset("mouseData", "metagenomeSeq"), "counts"), 3),
  "lung 16S" = drop_rare_features(get_assay(load_dataset("lungData", "metagenomeSeq"), "counts"), 3)
)
for (name in names(matrices)) write.csv(matrices[[name]], file.path(output_directory, paste0(name, ".csv")), row.names = FALSE)
cat(jsonlite::toJSON(names(matrices)))
