"""What each column of a table is for: a feature, the id, the weight, the documents, or nothing.

The settings, or a stored model, have the first word. The rules here decide the rest, from a sample of each column.
"""

import re
from collections.abc import Callable

from kflock.errors import InputError
from kflock.sources.names import listing
from kflock.sources.reading import EMPTY, THE_ID, Reading
from kflock.sources.selection import select
from kflock.sources.source import MOST_FEATURES, MOST_SPARSE_FEATURES, Request, require_shape
from kflock.sources.tables.samples import NUMBERS, TEXT, VECTORS, Sample
from kflock.sources.tables.table import Table

AN_INDEX = "an index"
AN_ID = "an id"
A_COUNTER = "a row counter"

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_])|[a-z0-9](ID|Id)$")
_LOOSE_ID_NAME = re.compile(r"(id|(^|[\W_])(no\.?|nr\.?|key|code|number))$", re.IGNORECASE)
_WORD_ENDING_IN_ID = re.compile(r"(aid|bid|acid|grid|valid|lipid|fluid|liquid|solid|mid|vid|kid|oid)$", re.IGNORECASE)
_INDEX_NAME = re.compile(r"unnamed: ?0(\.\d+)?|__\w*index\w*__|level_0", re.IGNORECASE)
_COUNTER_NAME = re.compile(r"#|index|idx|row|row[ _]?(num|number)|no\.?|unnamed: ?\d+", re.IGNORECASE)
_CODE_NAME = re.compile(
    r"(^|[\W_])((zip|post|postal)[\W_]?code|zip|plz|(tele)?phone([\W_]?(no|number))?)$", re.IGNORECASE
)
# These are matched against a name's words. A sales target or a class size is a quantity like any other.
_LABEL_WORDS = re.compile(
    r"(((?!(num|n|number|total|per|in|first|second|business|economy) )\w+ )?(class|label|cluster)"
    r"|((true|real|actual|binary) )?(classes|labels|clusters|targets?)|ground truth)"
    r"( (id|no|nr|num|number|int|index|idx|code|value|var|variable|true|pred|predicted|encoded|kmeans|(k )?\d+))?"
)
_DATE_WORDS = re.compile(
    r"day|date .*|(.* )?((?<!to )date|datetime|timestamp|dob|birthday|born|since|at|on|joined|created|updated|modified)"
)
_TIME_WORDS = re.compile(r"(.* )?(time|ts|epoch|signup|login|seen)( (m?s|utc))?")
# From about 1955 to 2065: as a spreadsheet's days, and as digits. Then Unix seconds (from 2001) and milliseconds.
_DAY_RANGES = ((20_000, 60_000), (19_550_101, 20_651_231))
_UNIX_RANGES = ((1e9, 3e9), (1e11, 3e12))
_VECTOR_WORDS = re.compile(r"(.* )?(embeddings?|emb|vectors?|vec|features)")
_EMBEDDING_WORDS = re.compile(r"(.* )?(embeddings?|emb)")
_START_OF_VECTOR = re.compile(r"\[+-?[\d.]+(e-?\d+)?")
_CAMEL_CASE_GAP = re.compile(r"(?<=[a-z])(?=[A-Z0-9])|[\W_]+")

_FEWEST_ROWS = 10  # in fewer, numbers count up or differ by chance
_EXACT_DIGITS = 15  # that a float64 holds, so a longer number is no quantity
_FEWEST_WORDS = 100  # columns in a table of word counts
_LONGEST_TUPLE = 4  # such as a place, a colour or a box
_LONGEST_DENSE = 1000  # mostly empty vectors that are longer become sparse rows


def _words_of(name: str) -> str:
    return _CAMEL_CASE_GAP.sub(" ", name).strip().lower()


def _is_id(name: str, sample: Sample) -> bool:
    """Named like an id, or holding distinct codes that are too long or too padded to be quantities."""
    if _ID_NAME.search(name):  # in a table of word counts, "id" is only a word
        return 2 * sample.texts.count("0") <= len(sample.texts) and " per " not in _words_of(name)
    if not (sample.are_whole or sample.kind == TEXT) or not sample.are_distinct:
        return False
    lengths = {len(cell) for cell in sample.texts} if sample.are_whole else set()
    is_padded = len(lengths) == 1 and min(lengths) > 2 and min(sample.texts).startswith("0")
    if is_padded or min(lengths, default=0) > _EXACT_DIGITS:
        return True
    if not _LOOSE_ID_NAME.search(name) or _WORD_ENDING_IN_ID.search(name) or len(sample.texts) < _FEWEST_ROWS:
        return False
    return name.lower().endswith("id") or len(lengths) <= 1


def _is_counter(name: str, sample: Sample) -> bool:
    """Named like a row number, or counting up from 0 or 1."""
    if not sample.are_whole:
        return False
    if _COUNTER_NAME.fullmatch(name) and sample.are_distinct:
        return True
    numbers = [int(cell) for cell in sample.texts]
    return (
        len(numbers) >= _FEWEST_ROWS
        and numbers[0] <= 1
        and numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    )


def _is_code(name: str, sample: Sample) -> bool:
    """A postcode or phone number. In a table of word counts, "zip" and "phone" have small numbers."""
    return sample.kind == NUMBERS and bool(_CODE_NAME.search(name)) and min(map(len, sample.texts), default=0) > 2


def _is_label(name: str, sample: Sample) -> bool:
    """Named like the answer to a classification, which would give the clusters away or distort them."""
    return sample.kind != TEXT and bool(_LABEL_WORDS.fullmatch(_words_of(name)))


def _is_date(name: str, sample: Sample) -> bool:
    """Dates that a spreadsheet or JSON has turned into numbers. As text they would be left out too."""
    words = _words_of(name)
    if sample.kind != NUMBERS or not (_DATE_WORDS.fullmatch(words) or _TIME_WORDS.fullmatch(words)):
        return False
    ranges = _DAY_RANGES + _UNIX_RANGES if _DATE_WORDS.fullmatch(words) else _UNIX_RANGES
    numbers = sample.numbers
    return len(numbers) > 0 and any(first <= numbers.min() and numbers.max() <= last for first, last in ranges)


# The first rule that holds gives the reason why a column is no feature.
_RULES: dict[str, Callable[[str, Sample], bool]] = {
    "a label": _is_label,
    "dates": _is_date,
    AN_ID: _is_id,
    A_COUNTER: _is_counter,
    "a code": _is_code,
}


def _names_are_words(table: Table) -> bool:
    """Whether the table counts words, so that a column named class or id is one more of them."""
    words = sum(name.isalpha() and name.islower() for name in table.names)
    return words >= _FEWEST_WORDS and words > 0.9 * len(table.names)


def _reason_to_leave_out(name: str, sample: Sample, is_index: bool, trust_name: bool) -> str | None:
    """Why a column is no feature, whatever the others are. None if it could be one."""
    if sample.kind == EMPTY:
        return EMPTY
    if is_index or _INDEX_NAME.fullmatch(name):
        return AN_INDEX
    if sample.kind == VECTORS:
        return None
    for reason, rule in _RULES.items():
        if rule(name if trust_name else "", sample):
            return reason
    return None if sample.kind == NUMBERS else sample.kind


def _choose_id(table: Table, samples: dict[str, Sample], reasons: dict[str, str]) -> str | None:
    """The best of the columns that could name the rows."""
    indexes = [name for name, reason in reasons.items() if reason == AN_INDEX]
    unnamed = [name for name in indexes if _INDEX_NAME.fullmatch(name) or re.fullmatch(r"x\d", name)]
    first = next((name for name in table.names if reasons.get(name) != EMPTY), "")
    candidates = [name for name in indexes if name not in unnamed]
    if first in reasons and reasons[first] in (TEXT, AN_ID, AN_INDEX) and samples[first].kind == TEXT:
        candidates.append(first)
    candidates += [name for name, reason in reasons.items() if reason == AN_ID]
    candidates += unnamed
    candidates += [name for name, reason in reasons.items() if reason == TEXT and name.strip().lower() == "name"]
    candidates = [name for name in candidates if all(name in part.positions for part in table.parts)]
    # Floats have no texts to compare, so an id of floats is judged once all are read.
    return next((name for name in candidates if samples[name].are_distinct or not samples[name].texts), None)


def _is_tuple(sample: Sample, numbers: list[str]) -> bool:
    """Whether text in brackets is so short, beside so many numbers, that it hardly stands for the row."""
    is_short = 0 < sample.length <= min(_LONGEST_TUPLE, len(numbers))
    return is_short and sample.is_written_as_text and not _VECTOR_WORDS.fullmatch(_words_of(sample.name))


def _choose_features(table: Table, samples: dict[str, Sample], usable: list[str]) -> tuple[list[str], dict[str, str]]:
    """The column of vectors if there is one, or else the numbers. Also says why the others are left out."""
    numbers = [name for name in usable if samples[name].kind == NUMBERS]
    vectors = [name for name in usable if samples[name].kind == VECTORS]
    tuples = [name for name in vectors if _is_tuple(samples[name], numbers)]
    vectors = [name for name in vectors if name not in tuples]
    if len(vectors) > 1:
        vectors = [name for name in vectors if not _is_label(name, samples[name])] or vectors
    if len(vectors) > 1:
        raise InputError(f"{table} has vectors in {listing(vectors)}. Name the one to cluster as input.columns.")
    doubtful = [name for name in tuples if samples[name].length > 2 and not samples[name].has_whole_vectors]
    if doubtful and not vectors:
        raise InputError(
            f"{table} has short vectors in {doubtful[0]}, beside other numbers. "
            "Name that column as input.columns to cluster it, or add it to input.exclude."
        )
    features = set(vectors or numbers)
    reason = "beside the vectors" if vectors else "short lists"
    return vectors or numbers, {name: reason for name in usable if name not in features}


def _refuse_unread_vectors(table: Table, samples: list[Sample]) -> None:
    """Stops at what seems to be vectors but cannot be read as such, rather than cluster the numbers beside it."""
    for sample in samples:
        if sample.kind == TEXT and all(map(_START_OF_VECTOR.fullmatch, sample.texts)):
            raise InputError(
                f"Column {sample.name!r} of {table} holds the start of a vector, which the delimiter cuts up. "
                "Put each vector in quotes, or set input.delimiter."
            )
        # As text, a "vector" or "features" may well be prose.
        names = _EMBEDDING_WORDS if sample.kind == TEXT else _VECTOR_WORDS
        is_unread = sample.kind not in (NUMBERS, VECTORS, EMPTY) and names.fullmatch(_words_of(sample.name))
        if is_unread and not any(other.kind == VECTORS for other in samples):
            raise InputError(
                f"Column {sample.name!r} of {table} holds {sample.kind}, which kflock cannot read as vectors. "
                "Store them as lists of numbers, or add the column to input.exclude."
            )


def assign_roles(table: Table, samples: dict[str, Sample], request: Request) -> Reading:
    """Decides what each column is for."""
    selection = select(table.columns, request, table=True)
    given = {table.names[position]: reason for position, reason in selection.reasons().items()}
    asked = None if selection.features is None else [table.names[position] for position in selection.features]
    if selection.text is not None:
        asked = []

    index = table.index
    trust_names = table.named and not _names_are_words(table)
    spoken_for = {*given, *(asked or ()), *table.partition_keys}
    free = [name for name in table.names if name not in spoken_for]
    reasons = {
        name: reason
        for name in free
        if (reason := _reason_to_leave_out(name, samples[name], name in index, trust_names))
    }
    id_column = _name_at(table, selection.id) or _choose_id(table, samples, reasons)
    if asked is None:
        _refuse_unread_vectors(table, [samples[name] for name in free])
        features, passed_over = _choose_features(table, samples, [name for name in free if name not in reasons])
        reasons |= passed_over
    else:
        features = asked
        reasons |= {name: "not asked for" for name in free if reasons.get(name) not in (AN_INDEX, AN_ID, A_COUNTER)}
    reasons |= dict.fromkeys(table.partition_keys, "a partition key") | given
    if id_column is not None and id_column not in given:
        reasons[id_column] = THE_ID

    weight_column = _name_at(table, selection.weight)
    for name in filter(None, [*features, weight_column]):
        if samples[name].kind not in (NUMBERS, VECTORS, TEXT, EMPTY):
            raise InputError(f"Column {name!r} of {table} holds {samples[name].kind}, not numbers.")
    vectors = {name: _length(samples[name], request) for name in features if _holds_vectors(samples[name], request)}
    sparse = len(features) == len(vectors) == 1 and _is_sparse(samples[features[0]], request)
    width = len(features) - len(vectors) + sum(vectors.values())
    require_shape((1, max(width, 1)), table, MOST_SPARSE_FEATURES if sparse else MOST_FEATURES)
    used = set(features)
    return Reading(
        table=True,
        named=table.named,
        columns=tuple(table.names),
        features=tuple(features),
        vectors=vectors,
        id_column=id_column,
        weight_column=weight_column,
        text_column=_name_at(table, selection.text),
        left_out={name: reasons[name] for name in table.names if name not in used},
        missing_values=request.missing_values,
        sparse=sparse,
    )


def _name_at(table: Table, position: int | None) -> str | None:
    return None if position is None else table.names[position]


def _holds_vectors(sample: Sample, request: Request) -> bool:
    return sample.kind == VECTORS or (sample.kind == EMPTY and sample.name in request.earlier.vectors)


def _length(sample: Sample, request: Request) -> int:
    return request.earlier.vectors[sample.name] if sample.kind == EMPTY else sample.length


def _is_sparse(sample: Sample, request: Request) -> bool:
    if sample.name in request.earlier.vectors:
        return request.earlier.sparse
    return sample.length > _LONGEST_DENSE and sample.has_sparse_vectors
