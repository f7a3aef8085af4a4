"""Documents as TF-IDF rows: counted once into a spool, and weighted as they are read."""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from kflock.arrays import Floats, Matrix
from kflock.errors import InputError
from kflock.sources.parts import SparseParts, Spool
from kflock.sources.source import Fitted

MOST_TERMS = 100_000
_MOST_SEEN = 1_000_000  # distinct terms counted; after so many, a new one is too rare to matter
_REMEMBERED_WORDS = 300_000
_UNSPACED = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002ffff"  # Chinese and Japanese
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff\u0e31-\u0e4e"  # vowel signs are no \w
_RUN = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W{_UNSPACED}]|[{_MARKS}]){{2,}})")
_LONGEST_TERM = 100


def terms_of(text: str) -> list[str]:
    """Words of two or more letters and, where a script has no spaces, each pair of neighbouring characters."""
    terms = []
    for unspaced, word in _RUN.findall(unicodedata.normalize("NFKC", text).lower()):
        terms += [word[:_LONGEST_TERM]] if word else [unspaced[at : at + 2] for at in range(max(len(unspaced) - 1, 1))]
    return terms


def _split(columns: list[Any], decimal: str | None) -> tuple[Matrix, list[str]]:
    """Counts of each document's space-separated words, and those words. Python then sees only the distinct ones."""
    words = pc.ascii_split_whitespace(columns[0].cast(pa.large_string()).fill_null("").combine_chunks())
    coded = words.flatten().dictionary_encode()
    places = coded.indices.to_numpy()
    shape = len(words), len(coded.dictionary)
    return scipy.sparse.csr_matrix(
        (np.ones(len(places), np.float32), places, words.offsets.to_numpy()), shape
    ), coded.dictionary.to_pylist()


class _Vocabulary:
    def __init__(self, terms: list[str] | None) -> None:
        self.numbers = {term: number for number, term in enumerate(terms or [])}
        self._limit = len(terms) if terms else _MOST_SEEN
        self._words: dict[str, list[int]] = {}

    def _look_up(self, word: str) -> list[int]:
        numbers, terms = self.numbers, terms_of(word)
        if len(numbers) < self._limit:
            found = [numbers.setdefault(term, len(numbers)) for term in terms]
        else:
            found = [numbers[term] for term in terms if term in numbers]
        if len(self._words) < _REMEMBERED_WORDS and len(word) < 30:
            self._words[word] = found
        return found

    def count(self, word_counts: Matrix, words: list[str]) -> Matrix:
        known = self._words.get
        found = [known(word) or self._look_up(word) for word in words]
        places, ends = (
            np.array([number for each in found for number in each], np.int32),
            np.cumsum([0, *map(len, found)]),
        )
        shape = len(words), len(self.numbers) + 1
        return word_counts @ scipy.sparse.csr_matrix((np.ones(len(places), np.float32), places, ends), shape)


def _weigh(places: Any, idf: Floats, counts: Matrix) -> Matrix:
    """`places` says where each counted term stands in the vocabulary, or -1."""
    columns = places[counts.indices]
    shape = counts.shape[0], len(idf)
    rows = scipy.sparse.csr_matrix((counts.data * (columns >= 0), columns.clip(0), counts.indptr.copy()), shape)
    rows.eliminate_zeros()
    rows.sort_indices()
    weights, owners = rows.data * idf[rows.indices], np.repeat(np.arange(shape[0]), np.diff(rows.indptr))
    rows.data = (weights / np.sqrt(np.bincount(owners, weights * weights))[owners]).astype(np.float32)
    return rows


def weigh_documents(documents: Any, fitted: Fitted) -> Matrix:
    """Texts in memory as rows of a stored vocabulary."""
    assert fitted.idf is not None
    column = pa.chunked_array([pa.array(list(documents), pa.large_string(), from_pandas=True)])
    counts = _Vocabulary(fitted.names).count(*_split([column], None))
    return _weigh(np.arange(fitted.width), fitted.idf, counts)


def tf_idf(
    read: Callable[..., Iterator[Any]], spool: Spool, fitted: Fitted | None
) -> tuple[SparseParts, list[str], Floats]:
    """Rows of unit length with smoothed idf, their terms, and each term's idf."""
    vocabulary, parts, cells = _Vocabulary(fitted.names if fitted else None), [], 0
    documents = np.zeros(0, np.int64)  # that hold each term
    for split, _, _ in read(_split):
        counts = vocabulary.count(*split)
        documents, earlier = np.bincount(counts.indices, minlength=counts.shape[1]), documents
        documents[: len(earlier)] += earlier
        parts.append(spool.keep(counts))
        cells += counts.nnz
    terms = list(vocabulary.numbers)
    if not terms:
        raise InputError("input.text_column holds no words. Name the column with the documents.")
    if fitted and fitted.idf is not None:
        kept, idf = list(range(len(terms))), fitted.idf
    else:
        kept = sorted(range(len(terms)), key=terms.__getitem__)
        kept = [kept[place] for place in np.sort(np.argsort(-documents[kept], kind="stable")[:MOST_TERMS])]
        idf = np.log((1 + sum(part.shape[0] for part in parts)) / (1 + documents[kept])) + 1
    places = np.full(len(terms) + 1, -1, np.int32)
    places[kept] = np.arange(len(kept))
    rows = SparseParts(parts, len(kept), np.float32, cells, functools.partial(_weigh, places, idf))
    return rows, [terms[number] for number in kept], idf
