"""Tells a folder's data files from what lies beside them. A file that could be either stops the run."""

import re

from kflock.errors import InputError
from kflock.sources import formats
from kflock.sources.data_file import DataFile

HOW_TO_CHOOSE = "Move away what is not to be read, or choose with a pattern such as *.csv."
# Written beside the data by Spark, Hadoop, Dask, Office and file managers. They are passed over without a word.
_MARKER = re.compile(
    r"_SUCCESS.*|_(common_)?metadata|_(started|committed)_.*|.*\.crc|.*\$folder\$|\._.*|~\$.*|Thumbs\.db|desktop\.ini"
)
# Written beside the data by people.
_DOCUMENTATION = re.compile(
    r"(read[-_ ]?me|licen[cs]e|copying|notice|citation|changelog|authors)(\.(txt|rst))?|(md5|sha\d+)sums?(\.txt)?"
    r"|.*\.(md|rst|pdf|docx?|html?|xml|png|jpe?g|gif|svg|py|ipynb|r|sh|sql|ya?ml|toml|cff|bib|names|md5|sha\d+)",
    re.IGNORECASE,
)


def sort_out(files: list[DataFile], steps: list[str]) -> tuple[list[DataFile], list[str]]:
    """Sorts files into data and companions. Returns the data, and the companions that are worth naming."""
    data = []
    passed_over = []
    has_known_format = any(formats.format_by_name(file.name) for file in files)
    for file in files:
        name = file.name.rpartition("/")[2]
        if _MARKER.fullmatch(name):
            continue
        is_hidden = name.startswith(".") and not any(step.startswith(".") for step in steps)
        is_log = name.endswith(".log") and has_known_format  # where nothing else is data, logs are
        if is_hidden or is_log or file.size == 0 or _DOCUMENTATION.fullmatch(name):
            passed_over.append(file.name)
        elif not _is_set_aside(file, steps):
            data.append(file)
        elif formats.format_by_name(name) in (None, formats.JSON_OBJECT):
            passed_over.append(file.name)
        else:
            raise InputError(
                f"{file} may be data, or be set aside by its leading _. Rename it to have it read; "
                f"to leave it out, move it away or use a pattern such as [!_]*{formats.suffix_of(name)}."
            )
    return data, passed_over


def _is_set_aside(file: DataFile, steps: list[str]) -> bool:
    """Spark and Arrow skip what starts with an underscore, but people name data so too."""
    has_underscore = any(step.startswith("_") and "=" not in step for step in file.name.split("/"))
    return has_underscore and not any(step.startswith("_") for step in steps)


def without_second_names(files: list[DataFile], passed_over: list[str]) -> list[DataFile]:
    """A file that links also lead to, such as latest.csv, is read once and under its own name."""
    if not files or not files[0].place.local:
        return files
    real_paths = [file.place.resolved().path for file in files]
    chosen: dict[str, DataFile] = {}
    for file, real in zip(files, real_paths, strict=True):
        if real not in chosen or real.endswith(f"/{file.name}"):
            chosen[real] = file
    passed_over += [file.name for file, real in zip(files, real_paths, strict=True) if chosen[real] is not file]
    return [file for file, real in zip(files, real_paths, strict=True) if chosen[real] is file]


def refuse_copies(files: list[DataFile]) -> None:
    """Refuses a file that may be a copy of a.csv beside it: a.csv.bak, a.csv~, a.csv.gz or a.csv in an archive."""
    names = {file.name for file in files if formats.format_by_name(file.name)}
    loose = {(file.place.name, file.size) for file in files if not file.archive}
    for file in files:
        is_packed_copy = file.archive and (file.place.name, file.size) in loose
        shorter = re.sub(r"(\.[^./~]*|~)$", "", file.name)
        is_numbered = formats.suffix_of(file.name)[1:].isdigit()  # as rotated logs are
        is_unfinished = names and re.search(r"\.(bak|old|orig|tmp|part|partial|crdownload|inprogress)$", file.name)
        if is_unfinished or is_packed_copy or (shorter != file.name and shorter in names and not is_numbered):
            raise InputError(f"{file} may be more rows, or a copy or an unfinished file. {HOW_TO_CHOOSE}")
