"""libsvm's text, read by scikit-learn. The number that starts each line is a label, and no feature."""

import functools
import io
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.datasets import load_svmlight_file

from kflock.arrays import Matrix
from kflock.errors import InputError
from kflock.faults import reading_from
from kflock.sources.arrays.matrices import from_matrix
from kflock.sources.files import Files
from kflock.sources.parts import Parts, SparseParts
from kflock.sources.source import ARRAY_SETTINGS, MOST_FEATURES, Request, Source
from kflock.sources.tables.lines import open_text

_DENSE_SHARE = 0.5  # of cells stored, from which dense rows take less memory, and can be scaled


def _parse(stretch: bytes, what: object) -> Matrix:
    try:
        return load_svmlight_file(io.BytesIO(stretch), zero_based=True, multilabel=True)[0]
    except ValueError as error:
        raise InputError(
            f"{what} is not valid libsvm: {error}. Each line needs a number, then index:value pairs in rising order."
        ) from None


def _finish(first_index: int, width: int, sparse: bool, piece: Matrix) -> Matrix:
    """A piece has only as many columns as its own highest index asks for."""
    rows = scipy.sparse.csr_matrix(piece[:, first_index : first_index + width])
    rows.resize(rows.shape[0], width)
    return rows if sparse else rows.toarray()


def read_libsvm(files: Files, request: Request) -> Source:
    """Parses libsvm files into the spool. Whether indices count from 0 or 1 is decided once, for all files."""
    request.refuse_settings(ARRAY_SETTINGS, "libsvm files")
    parts: list[Any] = []
    cells = 0
    has_index_zero = False
    for file in files.files:
        with reading_from(file):
            text = open_text(file, "utf-8", None)
            for stretch in (stretch for span in text.spans() for stretch in text.stretches(span)):
                piece = _parse(stretch, file)
                has_index_zero |= bool((piece.indices == 0).any())
                cells += piece.nnz
                parts.append(request.spool.keep(piece))

    first_index = 0 if has_index_zero else 1
    width = found_width = max(part.shape[1] for part in parts) - first_index
    sparse = width > MOST_FEATURES or cells < _DENSE_SHARE * width * sum(part.shape[0] for part in parts)
    notes = []
    if request.fitted and (earlier := request.earlier).first_index is not None:
        first_index = min(first_index, earlier.first_index)
        width = len(earlier.columns) if earlier.columns else request.fitted.width
        sparse = earlier.sparse
        if found_width > width:
            notes.append(f"Left out {found_width - width:,} features beyond the model's {width:,}.")
    finish = functools.partial(_finish, first_index, width, sparse)
    values = (
        SparseParts(parts, width, np.float64, cells, finish) if sparse else Parts(parts, (width,), np.float64, finish)
    )
    source = from_matrix(values, request, files.root)
    left_out = source.reading.left_out | {"label": "a label"}
    reading = replace(source.reading, first_index=first_index, sparse=sparse, left_out=left_out)
    return replace(source, reading=reading, notes=notes)
