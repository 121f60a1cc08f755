"""Reader for HGNC's table of approved gene symbols, previous symbols and aliases."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from registry.core.base.errors import InputError, Problem
from registry.core.base.files import File
from registry.core.readers.name_matching import get_symbol_key
from registry.core.readers.number_parsing import MISSING_VALUE_TOKENS
from registry.core.readers.tables import Table, read_table

SYMBOL_HEADERS = ("approved symbol", "symbol")
SYNONYM_HEADERS = (
    ("ensembl_gene_id", "ensembl gene id", "ensembl id(supplied by ensembl)"),
    ("prev_symbol", "previous symbols", "previous symbol"),
    ("alias_symbol", "alias symbols", "alias symbol", "synonyms"),
)
"""The headers of each kind of synonym, in order of precedence, in the complete set, custom downloads and BioMart."""
_SYNONYM_SEPARATOR = re.compile(r"\s*[|,]\s*")


def read_gene_aliases(file: File, names: Iterable[str]) -> dict[str, list[str]]:
    """Return the other names of each of `names` that identifies one gene in the HGNC table `file`.

    They are in order of precedence: the approved symbol, the Ensembl id, previous symbols and aliases. A name denotes
    the gene for which it has the highest precedence, and no gene if there is a tie. A name may start with a data type.
    """
    table = read_table(file, [*SYMBOL_HEADERS, *(header for headers in SYNONYM_HEADERS for header in headers)])
    symbol_column = next(filter(table.has_column, SYMBOL_HEADERS), None)
    synonym_columns = [[header for header in headers if table.has_column(header)] for headers in SYNONYM_HEADERS]
    if not symbol_column or not any(synonym_columns):
        message = "The table lacks HGNC's column of approved symbols, or those of previous symbols and aliases."
        hint = "Use HGNC's complete set, or a table with the columns `symbol`, `prev_symbol` and `alias_symbol`."
        raise InputError(Problem("missing-column", message, hint, table.name))
    genes_by_key: dict[str, set[str]] = {}
    synonyms_by_gene = defaultdict(list)
    for columns in ([symbol_column], *synonym_columns):
        new_genes_by_key = defaultdict(set)
        for gene, synonym in _iter_synonyms(table, symbol_column, columns):
            new_genes_by_key[get_symbol_key(synonym)].add(gene)
            synonyms_by_gene[gene].append(synonym)
        genes_by_key = new_genes_by_key | genes_by_key
    aliases = {}
    for name in names:
        key = get_symbol_key(name.rpartition(":")[2])
        if len(genes := genes_by_key.get(key, set())) == 1:
            synonyms = {get_symbol_key(synonym): synonym for synonym in synonyms_by_gene[min(genes)]}
            aliases[name] = [text for other, text in synonyms.items() if other != key and genes_by_key[other] == genes]
    return {name: synonyms for name, synonyms in aliases.items() if synonyms}


def _iter_synonyms(table: Table, symbol_column: str, columns: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield the approved symbol in `symbol_column` of `table` with each name in `columns`, except withdrawn entries."""
    symbols = table.get_cells(symbol_column)
    statuses = table.get_cells("status") if table.has_column("status") else [""] * len(table)
    for column in columns:
        for symbol, status, cell in zip(symbols, statuses, table.get_cells(column), strict=True):
            if symbol and cell not in MISSING_VALUE_TOKENS and "withdrawn" not in f"{symbol}{status}".casefold():
                # A number may be a probe's id or a row number.
                yield from ((symbol, text) for text in _SYNONYM_SEPARATOR.split(cell) if text and not text.isdigit())
