"""Matching of ids, feature names and column names that R, Excel or manual editing may have altered."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from registry.core.base.errors import suggest_closest_match
from registry.core.readers.rows import Row

_ASCII_PUNCTUATION = str.maketrans("‘’“”‐–—−", "''\"\"----")
_INVALID_R_CHARACTER = re.compile(r"[^\w.]")
_R_NAME_START_PATTERN = re.compile(r"[^\W\d_]|\.(?!\d)")
_R_RESERVED_WORDS = frozenset(
    "na nan null true false inf if else for in while repeat next break function".split()  # noqa: SIM905
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_PATTERN = "|".join(_MONTHS)
_DATE_LIKE_GENE = re.compile(r"(feb|mar|apr|sep|oct|nov|dec)(?:c|ch|chf|t|tin)?-?(\d{1,2})")
_DATE_PATTERNS = (
    re.compile(rf"x?(?P<day>\d\d?)[-. ]+(?P<month>{_MONTH_PATTERN})t?(?:[-. ]\d+)?"),
    re.compile(rf"(?P<month>{_MONTH_PATTERN})[- ](?P<day>\d\d)"),
    re.compile(r"\d{4}-(?P<month>0[1-9]|1[0-2])-(?P<day>\d\d)(?: 00:00:00)?"),
)
_ID_HEADER_PATTERN = re.compile(r"id|(sample|specimen|patient)([ ._]?(id|name))?")
_ENSEMBL_ID = re.compile(r"(ens[a-z]*[gtpe]\d{11})(?:\.\d+(?:_\d+)?)?", re.IGNORECASE)
"""A stable id with an optional version. GENCODE's GRCh37 releases append a mapping version, as in `.5_2`."""
_ANNOTATION_SUFFIX = re.compile(r"\s*[(\[|]|\.\.")
"""The start of a unit or an id after a name, as in `Kappa (mg/dL)`, its mangled form, or `ESR1|2099`."""
_ABSENT_INDEX, _REPEATED_INDEX = -1, -2
MAX_SUGGESTION_CANDIDATES = 5000


def normalize_name(name: str) -> str:
    """Return `name` case-folded, with whitespace collapsed and typographic quotes and dashes converted to ASCII."""
    if not name.isascii():
        name = unicodedata.normalize("NFKC", name).translate(_ASCII_PUNCTUATION)
    return " ".join(name.split()).casefold()


def mangle_r_name(name: str) -> str:
    """Return the result of R's `make.names` for `name`, normalised as by `normalize_name`."""
    name = normalize_name(name)
    if name in _R_RESERVED_WORDS:
        return f"{name}."
    return _INVALID_R_CHARACTER.sub(".", name if _R_NAME_START_PATTERN.match(name) else f"x{name}")


def get_symbol_key(name: str) -> str:
    """Return the comparison key of the gene symbol or Ensembl id `name`.

    It ignores an Ensembl version. It ignores case only in a name with a digit, because aliases such as AGE and Sex are
    also the names of clinical variables.
    """
    if match := _ENSEMBL_ID.fullmatch(name):
        return match[1].casefold()
    return name.casefold() if any(map(str.isdigit, name)) else name


def is_id_header(name: str) -> bool:
    return _ID_HEADER_PATTERN.fullmatch(normalize_name(name)) is not None


def parse_excel_date(name: str) -> tuple[str, int] | None:
    """Return (month, day) if `name` is a date that Excel produces from a gene symbol such as SEPT2, else None."""
    for pattern in _DATE_PATTERNS:
        if match := pattern.fullmatch(name.casefold()):
            month = match["month"]
            return _MONTHS[int(month) - 1] if month.isdigit() else month, int(match["day"])
    return None


@dataclass(frozen=True)
class NameMatches:
    available_names: Sequence[str]
    indices: dict[str, int]
    """The index in `available_names` of each requested name that matched exactly one entry."""
    ambiguous_names: tuple[str, ...]
    """The requested names that matched more than one entry."""
    absent_names: tuple[str, ...]

    @property
    def spelling_by_name(self) -> dict[str, str]:
        """Return a map from each requested name that matched inexactly to its spelling in `available_names`."""
        return {
            name: self.available_names[index]
            for name, index in self.indices.items()
            if self.available_names[index] != name
        }

    def find_altered_names(self) -> set[str]:
        """Return the absent names that are present in an unusable form: as an Excel date, or ambiguously mangled."""
        if not self.absent_names:
            return set()
        mangled_names = set(map(mangle_r_name, self.available_names))
        return {name for name in self.absent_names if mangle_r_name(name) in mangled_names or self._find_date(name)}

    def _find_date(self, name: str) -> str | None:
        """Return the available name that is Excel's conversion of the gene symbol `name` to a date, if there is one."""
        if not (gene := _DATE_LIKE_GENE.fullmatch(name.casefold())):
            return None
        return next(
            (entry for entry in self.available_names if parse_excel_date(entry) == (gene[1], int(gene[2]))), None
        )

    def explain_absence(self, name: str) -> str:
        """Return a sentence with the likely reason why `name` is absent, or "" if there is none.

        It never suggests a gene by spelling, because similar symbols, such as HER2 and HERC2, are different genes.
        """
        if date := self._find_date(name):
            return (
                f"Excel appears to have converted this gene to the date '{date}', which can match several genes. "
                "Restore the name from the original file."
            )
        first_character = name[:1].casefold()
        candidates = list(
            islice(
                (entry for entry in self.available_names if entry[:1].casefold() == first_character),
                MAX_SUGGESTION_CANDIDATES,
            )
        )
        if mangled_matches := [entry for entry in candidates if mangle_r_name(entry) == mangle_r_name(name)]:
            return (
                f"The name is similar to '{mangled_matches[0]}', but the match is not one-to-one. Use the exact name."
            )
        for entry in candidates:
            if entry.casefold().startswith(name.casefold()) and _ANNOTATION_SUFFIX.match(entry, len(name)):
                return f"Did you mean '{entry}'?"
        return suggest_closest_match(name, filter(_is_clinical_name, candidates)) if _is_clinical_name(name) else ""


def _is_clinical_name(name: str) -> bool:
    """Return whether `name` is in lower case and has no digit, unlike a gene symbol, a probe id or a microRNA."""
    return name.islower() and not any(map(str.isdigit, name))


def match_names(requested_names: Iterable[str], available_names: Sequence[str]) -> NameMatches:
    """Match `requested_names` to `available_names`.

    Try exact matches, then case-insensitive matches, then matches with R's name mangling on either side, then Ensembl
    ids without their versions. Inexact matches must be one-to-one.
    """
    index_by_name = dict.fromkeys(requested_names, _ABSENT_INDEX)
    unmatched_indices = []
    for index, name in enumerate(available_names):
        if (previous_index := index_by_name.get(name)) is None:
            unmatched_indices.append(index)
        else:
            index_by_name[name] = index if previous_index == _ABSENT_INDEX else _REPEATED_INDEX
    unmatched_names = [name for name, index in index_by_name.items() if index == _ABSENT_INDEX]
    for iter_matches in (
        partial(_iter_inexact_matches, key=normalize_name),
        partial(_iter_inexact_matches, key=mangle_r_name),
        _iter_ensembl_matches,
    ):
        if unmatched_names and unmatched_indices:
            inexact_matches = dict(iter_matches(unmatched_names, available_names, unmatched_indices))
            index_by_name |= {
                name: indices[0] if len(indices) == 1 else _REPEATED_INDEX for name, indices in inexact_matches.items()
            }
            matched_indices = {indices[0] for indices in inexact_matches.values() if len(indices) == 1}
            unmatched_names = [name for name in unmatched_names if name not in inexact_matches]
            unmatched_indices = [index for index in unmatched_indices if index not in matched_indices]
    unique_matches = {name: index for name, index in index_by_name.items() if index >= 0}
    return NameMatches(
        available_names,
        unique_matches,
        tuple(name for name, index in index_by_name.items() if index == _REPEATED_INDEX),
        tuple(unmatched_names),
    )


def _iter_inexact_matches(
    names: Sequence[str], available_names: Sequence[str], unmatched_indices: Sequence[int], key: Callable[[str], str]
) -> Iterable[tuple[str, list[int]]]:
    """Yield (name, indices in `available_names`) for each of `names` that has a one-to-one match under `key`.

    `key` is a function that normalises a name. The name's key must be unique in `names`, and shared by exactly one
    spelling among `unmatched_indices`.
    """
    names_by_key, indices_by_key = defaultdict(list), defaultdict(list)
    for name in names:
        names_by_key[key(name)].append(name)
    ambiguous_keys = set()
    for index in unmatched_indices:
        if (name_key := key(available_names[index])) in names_by_key:
            indices_by_key[name_key].append(index)
        elif name_key.endswith(".1") and key is mangle_r_name:
            # R appends .1 to the second of two names with the same mangled form, so neither can be identified.
            ambiguous_keys.add(name_key[:-2])
    for name_key, indices in indices_by_key.items():
        spellings = {available_names[index] for index in indices}
        if len(names_by_key[name_key]) == len(spellings) == 1 and name_key not in ambiguous_keys:
            name = names_by_key[name_key][0]
            # CD4+ and CD4- have the same mangled form, so require one name to equal the mangled form of the other.
            if name_key in (normalize_name(name), normalize_name(spellings.pop())):
                yield name, indices


def _iter_ensembl_matches(
    names: Sequence[str], available_names: Sequence[str], unmatched_indices: Sequence[int]
) -> Iterable[tuple[str, list[int]]]:
    """Yield (name, indices in `available_names`) for each of `names` that has the same stable Ensembl id as those.

    Only `unmatched_indices` are searched. Two of `names` that have one stable id match nothing.
    """
    names_by_id, indices_by_id = defaultdict(list), defaultdict(list)
    for name in filter(_ENSEMBL_ID.fullmatch, names):
        names_by_id[get_symbol_key(name)].append(name)
    for index in unmatched_indices if names_by_id else ():
        if match := _ENSEMBL_ID.fullmatch(available_names[index]):
            indices_by_id[match[1].casefold()].append(index)
    for stable_id, (name, *other_names) in names_by_id.items():
        if stable_id in indices_by_id and not other_names:
            yield name, indices_by_id[stable_id]


class ExpectedNames:
    """The names expected in a file, used to detect its sheet, separator and header row."""

    def __init__(self, names: Iterable[str]) -> None:
        self._keys = set(map(mangle_r_name, names))

    def __contains__(self, name: str) -> bool:
        return bool(name) and mangle_r_name(name) in self._keys

    def count_matches(self, cells: Iterable[str]) -> int:
        return len(self._keys.intersection(map(mangle_r_name, set(cells) - {""}))) if self._keys else 0

    def count_margin_matches(self, rows: Iterable[Row]) -> int:
        """Count the expected names in the first 2,000 characters of each of `rows`, which keeps wide matrices fast."""
        return self.count_matches(cell for row in rows for cell in row.packed[:2000].split("\n") if len(cell) <= 300)
