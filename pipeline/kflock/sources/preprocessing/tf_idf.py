"""Documents as TF-IDF rows. Each batch is counted by itself, so the vocabulary does not depend on the rows' order."""

import functools
import itertools
import re
import unicodedata
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from kflock.arrays import Floats, Indices, Matrix, stack
from kflock.errors import InputError
from kflock.sources import arrow
from kflock.sources.parts import SparseParts
from kflock.sources.source import InputSchema
from kflock.sources.spool import Spool
from kflock.sources.threads import map_ahead

MOST_TERMS = 100_000
_TERMS_AT_ONCE = 1_000_000  # distinct ones that are counted in memory; more are counted a range at a time
_TEXT_BYTES = 2_000_000  # counted at a time: Chinese text makes a Python string of each character
_REMEMBERED_WORDS = 1 << 17
_LONGEST_REMEMBERED = 30  # letters; a longer word is a phrase of an unspaced script, which will not come again
_UNSPACED = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002ffff"  # Chinese and Japanese
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff\u0e31-\u0e4e"  # vowel signs are no \w
_RUN = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W{_UNSPACED}]|[{_MARKS}]){{2,}})")
_LONGEST_TERM = 100
_PLAIN_TERM = f"^[a-z0-9_]{{2,{_LONGEST_TERM}}}$"


def terms_of(text: str) -> list[str]:
    """Words of two or more letters and, where a script has no spaces, each pair of neighbouring characters."""
    terms = []
    for unspaced, word in _RUN.findall(unicodedata.normalize("NFKC", text).lower()):
        terms += [word[:_LONGEST_TERM]] if word else [unspaced[at : at + 2] for at in range(max(len(unspaced) - 1, 1))]
    return terms


_remembered_terms_of = functools.lru_cache(_REMEMBERED_WORDS)(terms_of)


class TermCounts(NamedTuple):
    """How often some documents hold each of the terms that they have. All three slice like arrays."""

    counts: Any  # CSR, documents by terms
    terms: Any  # Arrow text
    documents: Any  # that hold each term


def _whole(stored: Any) -> Any:
    return stored[0 : stored.shape[0]]


def _terms_of_words(words: Any) -> tuple[Matrix, Any]:
    """How often each word holds each term, and those terms. Python splits only the words that are not one already."""
    lowered = pc.ascii_lower(words)
    is_term = arrow.to_numpy(pc.match_substring_regex(lowered, _PLAIN_TERM))
    split = [
        _remembered_terms_of(word) if len(word) <= _LONGEST_REMEMBERED else terms_of(word)
        for word in words.filter(arrow.from_numpy(~is_term)).to_pylist()
    ]
    found = [lowered.filter(arrow.from_numpy(is_term)), arrow.from_texts(list(itertools.chain.from_iterable(split)))]
    terms = pa.concat_arrays(found).dictionary_encode()
    owners = np.concatenate([np.flatnonzero(is_term), np.flatnonzero(~is_term).repeat([len(each) for each in split])])
    cells = np.ones(len(owners), np.float32), (owners, arrow.to_numpy(terms.indices))
    return scipy.sparse.csr_matrix(cells, (len(words), len(terms.dictionary))), terms.dictionary


def _count(texts: Any, spool: Spool) -> TermCounts:
    """Counts the words between spaces, and from those the terms."""
    words = pc.ascii_split_whitespace(texts)
    coded = words.flatten().dictionary_encode()
    cells = np.ones(len(coded), np.float32), arrow.to_numpy(coded.indices), arrow.to_numpy(words.offsets)
    word_counts = scipy.sparse.csr_matrix(cells, (len(texts), len(coded.dictionary)))
    terms_in_words, terms = _terms_of_words(coded.dictionary)
    counts = word_counts @ terms_in_words
    documents = np.bincount(counts.indices, minlength=counts.shape[1]).astype(np.int32)
    return TermCounts(spool.keep(counts), spool.keep_texts(terms), spool.keep(documents))


def count_terms(column: Any, spool: Spool) -> list[TermCounts]:
    """Counts the terms in a column of documents, into the spool."""
    texts = arrow.to_texts(column).fill_null(arrow.text_scalar(""))
    step = max(len(texts) * _TEXT_BYTES // max(texts.nbytes, _TEXT_BYTES), 1)
    return [_count(texts[start : start + step], spool) for start in range(0, len(texts), step)]


class _Frequencies(NamedTuple):
    """Terms, and how many documents hold each."""

    terms: Any
    documents: Indices

    @staticmethod
    def merged(parts: list[_Frequencies]) -> _Frequencies:
        """Adds several up."""
        coded = pa.concat_arrays([counted.terms for counted in parts]).dictionary_encode()
        documents = np.concatenate([counted.documents for counted in parts])
        return _Frequencies(coded.dictionary, np.bincount(arrow.to_numpy(coded.indices), documents).astype(np.intp))

    def take(self, positions: Any) -> _Frequencies:
        """Returns the terms at these positions."""
        return _Frequencies(self.terms.take(arrow.from_numpy(positions)), self.documents[positions])

    def where(self, chosen: Any) -> _Frequencies:
        """Returns the terms for which an Arrow mask is true."""
        return self.take(np.flatnonzero(arrow.to_numpy(chosen)))

    def alphabetical(self) -> _Frequencies:
        """Returns the terms sorted."""
        return self.take(arrow.to_numpy(pc.sort_indices(self.terms)))

    def commonest(self) -> _Frequencies:
        """Returns the terms in most documents, in the same order. Of equally common ones, the earlier are kept."""
        return self.take(np.sort(np.argsort(-self.documents, kind="stable")[:MOST_TERMS]))


def _count_range(parts: list[TermCounts], after: Any) -> tuple[_Frequencies, Any]:
    """Counts as many of the terms that sort after `after` as fit. Also gives the last of them, if others remain."""
    last = None
    waiting = []
    waiting_terms = 0
    for part in parts:
        counted = _Frequencies(_whole(part.terms), _whole(part.documents))
        if after is not None:
            counted = counted.where(pc.greater(counted.terms, after))
        if last is not None:
            counted = counted.where(pc.less_equal(counted.terms, last))
        waiting.append(counted)
        waiting_terms += len(counted.terms)
        if waiting_terms > 2 * _TERMS_AT_ONCE:
            merged = _Frequencies.merged(waiting)
            if len(merged.terms) > _TERMS_AT_ONCE:
                merged = merged.alphabetical().take(np.arange(_TERMS_AT_ONCE))
                last = merged.terms[-1]
            waiting = [merged]
            waiting_terms = len(merged.terms)
    return _Frequencies.merged(waiting).alphabetical(), last


def _vocabulary(parts: list[TermCounts]) -> _Frequencies:
    """The terms that most documents hold, in alphabetical order."""
    counted, last = _count_range(parts, after=None)
    best = counted.commonest()
    while last is not None:
        counted, last = _count_range(parts, after=last)
        best = _Frequencies.merged([best, counted.commonest()]).commonest()
    return best


def _weigh(vocabulary: Any, idf: Floats, part: TermCounts) -> Matrix:
    """Counts as rows of unit length over a vocabulary."""
    counts = _whole(part.counts)
    positions = np.nan_to_num(arrow.to_floats(pc.index_in(_whole(part.terms), vocabulary)), nan=-1).astype(np.int32)
    columns = positions[counts.indices]
    known_counts = np.where(columns >= 0, counts.data, 0)
    shape = counts.shape[0], len(idf)
    rows = scipy.sparse.csr_matrix((known_counts, columns.clip(0), counts.indptr.copy()), shape)
    rows.eliminate_zeros()
    rows.sort_indices()
    weights = rows.data * idf[rows.indices]
    owners = np.repeat(np.arange(shape[0]), np.diff(rows.indptr))
    rows.data = (weights / np.sqrt(np.bincount(owners, weights * weights))[owners]).astype(np.float32)
    return rows


def weigh_documents(documents: Any, fitted: InputSchema) -> Matrix:
    """An Arrow array of texts as rows of a stored vocabulary."""
    assert fitted.names is not None
    assert fitted.idf is not None
    vocabulary = arrow.from_texts(fitted.names)
    return stack([_weigh(vocabulary, fitted.idf, part) for part in count_terms(documents, Spool())])


def tf_idf(
    parts: list[TermCounts], fitted: InputSchema | None, spool: Spool, threads: int
) -> tuple[SparseParts, list[str], Floats]:
    """Rows of unit length with smoothed idf, their terms, and each term's idf. A stored model brings the last two."""
    if fitted and fitted.names and fitted.idf is not None:
        vocabulary = arrow.from_texts(fitted.names)
        idf = fitted.idf
    else:
        vocabulary, documents = _vocabulary(parts)
        idf = np.log((1 + sum(part.counts.shape[0] for part in parts)) / (1 + documents)) + 1
    if not len(vocabulary):
        raise InputError("input.text_column holds no words. Name the column with the documents.")

    def weigh(part: TermCounts) -> tuple[Any, int]:
        rows = _weigh(vocabulary, idf, part)
        return spool.keep(rows), rows.nnz

    weighed = list(map_ahead(weigh, parts, threads))
    rows = SparseParts([each for each, _ in weighed], len(idf), np.float32, sum(cells for _, cells in weighed))
    return rows, vocabulary.to_pylist(), idf
