"""The names by which assay software marks the rows and columns of its exports that are not measurements."""

import re

from registry.core.readers.name_matching import normalize_name

_SUMMARY_FEATURE = re.compile(
    # HTSeq, with or without its underscores; STAR; featureCounts; samtools idxstats; MaxQuant.
    r"(x?_+)?(no_feature|ambiguous|too_low_aqual|not_aligned|alignment_not_unique)"
    r"|n_(unmapped|multimapping|nofeature|ambiguous)|unassigned_\w+|\*|(rev|con)__.*",
    re.IGNORECASE,
)
_FEATURE_ANNOTATION = re.compile(
    r"(gene|transcript|tx|exon|feature|probe|seq|sequence|effective|eff)?"
    r"(chr|chrom|chromosome|start|end|stop|strand|length|width|position|(bio)?type|symbol|names?|ids?|description)"
    r"|(entrez|ncbi|ensembl|hgnc|locus|hugo)(gene)?(id|symbol)?|(percent)?gc(content)?|mapinfo|cytoband|codeclass"
    r"|accession|molweightkda|qvalue|(base|row)mean|aveexpr|(avg|min|max)count"
    # The columns of a quantification file for one specimen: Salmon, kallisto, RSEM and the GDC's STAR counts.
    r"|numreads|(est|expected)counts?|(tpm|fpkm|fpkmuq)(unstranded)?|unstranded|stranded(first|second)"
)
_QUALITY_COLUMN = re.compile(
    r"(.*(detection(p|pval|pvalue|score)?|beadstd(err|ev)|avgnbeads|narrays|arraystdev|abscall)|p(val|value))\d*"
)
"""Matches the columns that Illumina's and Affymetrix's software writes after each specimen's signal."""
_FAILED_MEASUREMENT = re.compile(
    r"[<>≤≥#].*|undet(ermined|ected)?\.?|n\.?d\.?|not detected|no (c[tq]|amp)|oor.*|b[dq]l|(below |above )?[lu]?lo[dq]"
    r"|filtered|[-+]?inf",
    re.IGNORECASE,
)
_FILE_SUFFIX = re.compile(
    r"(?:(?:[._-]?aligned|[._-](?:sortedbycoord|totranscriptome|out|sort(?:ed)?|markdup|dedup|rmdup|star|hisat2?"
    r"|accepted_hits)){0,8}\.(?:bam|sam|cram)|[._-]?readspergene\.out\.tab|\.rcc|[.:_ ]avg_(?:signal|beta))$",
    re.IGNORECASE,
)


def is_summary_feature(name: str) -> bool:
    """Return whether `name` is a read counter's total, or a decoy or contaminant protein."""
    return _SUMMARY_FEATURE.fullmatch(name) is not None


def is_annotation_header(name: str) -> bool:
    """Return whether the column `name`, in a matrix with features in rows, describes the features."""
    return _FEATURE_ANNOTATION.fullmatch(_remove_punctuation(name)) is not None


def is_quality_header(name: str) -> bool:
    return _QUALITY_COLUMN.fullmatch(_remove_punctuation(name)) is not None


def is_class_header(name: str) -> bool:
    """Return whether `name` is NanoString's column of probe classes, which precedes the probe names."""
    return _remove_punctuation(name) in ("codeclass", "classname")


def is_failed_measurement(cell: str) -> bool:
    """Return whether `cell` is text that an instrument or spreadsheet writes in place of a number."""
    return _FAILED_MEASUREMENT.fullmatch(cell) is not None


def extract_specimen_name(header: str) -> str:
    """Return `S1` for a column named after a file or a signal, such as `bam/S1.sorted.bam`, and "" for any other."""
    if not (suffix := _FILE_SUFFIX.search(header)):
        return ""
    return re.split(r"[/\\]", header[: suffix.start()].removesuffix("accepted_hits").rstrip("/\\"))[-1]


def _remove_punctuation(name: str) -> str:
    return re.sub(r"[\W_]", "", normalize_name(name))
