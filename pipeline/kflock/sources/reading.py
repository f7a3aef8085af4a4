"""The reading of an input: everything that is decided about it before its rows are parsed."""

from dataclasses import dataclass, field

type MissingValues = tuple[float | str, ...]

# Why a column is no feature, where it serves in another way.
THE_ID = "the id"
THE_WEIGHT = "the weight"
THE_DOCUMENTS = "the documents"
OTHER_USES = (THE_ID, THE_WEIGHT, THE_DOCUMENTS)
EMPTY = "empty"  # why a column with no value at all is none


@dataclass(frozen=True)
class Dialect:
    """How a table's text is written. None stands for what its format does not have, or no cell has shown."""

    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    # Its first rows are no guide to the rest: quoted cells hold line breaks, so it cannot be cut at just any line, or
    # its JSON objects gain keys.
    irregular: bool = False


@dataclass(frozen=True)
class Reading:
    """How an input is read: decided once, stored in the result, and used again for new rows and for exports.

    A column that the input does not name is called x0, x1 and so on, by its position there.
    """

    table: bool = False  # or else an array
    named: bool = False  # whether the input names its columns
    columns: tuple[str, ...] | None = None  # all of them, in order; None where that would only repeat the features
    features: tuple[str, ...] | None = None  # the columns that are clustered; None for every column
    vectors: dict[str, int] = field(default_factory=dict)  # the length of each column that holds vectors
    id_column: str | None = None
    weight_column: str | None = None
    text_column: str | None = None
    left_out: dict[str, str] = field(default_factory=dict)  # why each other column is no feature
    units: dict[str, str] | None = None  # the currency or percent sign of each column that has one; None if unknown
    missing_values: MissingValues | None = None  # None until the settings say
    dialect: Dialect = field(default_factory=Dialect)
    sparse: bool = False  # whether vectors, or libsvm's lines, become sparse rows
    first_index: int | None = None  # the number that a libsvm file gives its first feature

    def feature_names(self) -> list[str] | None:
        """One name for each number in a row. The elements of a vector are named like embedding[0]."""
        if self.features is None:
            return None
        names = []
        for column in self.features:
            if column in self.vectors:
                names += [f"{column}[{element}]" for element in range(self.vectors[column])]
            else:
                names.append(column)
        return names
