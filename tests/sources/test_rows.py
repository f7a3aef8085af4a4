"""Every record of a file becomes a row, is named as skipped, or stops the run."""

import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from inputs import FRAME, GROUP, NOISE, ROWS, WORDS, assert_groups, joined, write

WHOLE = (ROWS * 2 + 1).round().astype(int)
TOPICS = [["rain", "wind", "cloud", "storm"], ["goal", "match", "coach", "team"], ["bank", "loan", "rate", "stock"]]
DOCUMENTS = [joined(np.random.default_rng(row).choice(TOPICS[group], 9)) for row, group in enumerate(GROUP)]


@pytest.fixture(params=["whole", "in pieces"])
def either_way(request):
    if request.param == "in pieces":
        request.getfixturevalue("small_pieces")


def named_rows(mark=",", names=WORDS, rows=ROWS):
    return [joined([name, *row], mark) for name, row in zip(names, rows, strict=True)]


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("mark", " \t,|")
@pytest.mark.parametrize(
    "odd", [{8: '"so', 20: 'said."'}, {0: '"', 58: '"x'}, {59: '"so'}, {3: "#", 4: "#tag", 5: "nan"}]
)
def test_words_that_look_like_syntax(mark, odd, kf):
    words = [odd.get(row, word) for row, word in enumerate(WORDS)]
    assert kf.reads(write("vectors.txt", named_rows(mark, words)))["ids"].tolist() == words
    assert_groups(kf.export("--with-input").label)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("odd", [{8: '"so', 20: 'said."'}, {8: '"so', 20: '5" disk'}])
def test_in_a_csv_file_such_a_quote_is_reported(odd, kf):
    words = [odd.get(row, word) for row, word in enumerate(WORDS)]
    kf.refuses(write("t.csv", named_rows(",", words)), "Line 9 ")


@pytest.mark.parametrize(("mark", "name"), [(",", "t.csv"), (",", "t.txt"), ("\t", "t.txt")])
def test_line_breaks_in_quotes_that_come_late(mark, name, kf, small_pieces):
    names = [f"n{row}" + "\nmore" * 60 * (row == 500) for row in range(600)]
    pd.concat([FRAME] * 10).set_axis(names).to_csv(name, sep=mark, index_label="name")
    assert kf.reads(name, groups=np.tile(GROUP, 10))["ids"].tolist() == names
    assert kf.export("--with-input").id.tolist() == names


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(
    "change",
    [
        lambda row, text: text,
        lambda row, text: f"10:00:00,100 {text}",
        lambda row, text: text.replace(" ", ", ", 1),
        lambda row, text: text.replace(" ", ",", row % 4),
        lambda row, text: {7: '"', 0: "# ", 31: '"'}.get(row, "") + text + '"' * (row == 19),
        lambda row, text: text[:10] if row == 0 else text[:25],
    ],
)
def test_one_document_a_line(change, kf):
    lines = [change(row, text) for row, text in enumerate(DOCUMENTS)]
    result = kf.reads(write("lines.txt", lines), "text_column=0", features=None)
    assert result["config"]["model"]["metric"] == "cosine"
    assert_groups(kf.predict("lines.txt"))


@pytest.mark.parametrize(("name", "column"), [("t.txt", 0), ("t.csv", 0), ("t.csv", "text")])
def test_documents_under_a_header(name, column, kf):
    kf.reads(write(name, ["Text", *DOCUMENTS]), f"text_column={column}", features=None)


def test_labelled_documents_without_a_header(kf):
    lines = [f"{'PQ'[row % 2]}\t{text}" for row, text in enumerate(DOCUMENTS)]
    assert "ids" not in kf.reads(write("t.tsv", lines), "text_column=1", features=None)


HEADERS = {
    "numbers above repeated names": ["Letter,1,2,3,4", *named_rows(names="PQ" * 30, rows=WHOLE)],
    "numbers beside a corner": ["id,5012,3077,9120,44", *named_rows()],
    "years after an index": [",2019,2020,2021,2022", *named_rows(names=range(60), rows=WHOLE)],
    "years that fall": ["2022,2021,2020,2019", *[joined(row, ",") for row in ROWS]],
    "counting from one": ["1,2,3,4", *[joined(row, ",") for row in ROWS]],
    "pandas' numbers and index": pd.DataFrame(WHOLE).to_csv().splitlines(),
    "pandas' index and no header": FRAME.to_csv(header=False).splitlines(),
    "depths beside a blank corner": [",0.5,1.0,2.0,5.0", *named_rows()],
    "numbers in quotes": ['"1","2","5","10"', *[joined(row, ",") for row in WHOLE]],
    "names with units": ["gene,0 h,2 h,6 h,True", *named_rows()],
    "intervals": ['name,"(0, 10]","(10, 20]","(20, 30]","(30, 40]"', *named_rows()],
    "an index of two levels": [",,a,b,c,d", *[f"{row % 7 * 100},{line}" for row, line in enumerate(named_rows())]],
    "wavelengths": ["sample,400.5,401.0,401.5,402.0", *named_rows()],
    "a padded title of two cells": ["Exported,2027-01-04,,,", ",,,,", "name,a,b,c,d", *named_rows()],
    "a padded title with a number": ["Year,2026,,,", "name,a,b,c,d", *named_rows()],
    "a padded title above numbers": ["Survey,,,,", "country,2019,2020,2021,2022", *named_rows()],
    "a padded title and no header": ["Survey,,,", *[joined(row, ",") for row in ROWS]],
    "a title in the middle": [",,Survey,,", "name,a,b,c,d", *named_rows()],
    "names of groups": ["Details,Values,,,", "name,a,b,c,d", *named_rows()],
    "a line of sizes": ["60 4", *named_rows(" ")],
    "a line of sizes and trailing spaces": ["60 4", *[f"{line} " for line in named_rows(" ")]],
    "R's row names": ['"a" "b" "c" "d"', *named_rows(" ", [f'"{row + 1}"' for row in range(60)])],
    "doubled tabs": [
        joined(row[:2], "\t") + "\t" * (1 + (at % 17 == 5)) + joined(row[2:], "\t") for at, row in enumerate(ROWS)
    ],
    "some trailing delimiters": ["a,b,c,d", *[joined(row, ",") + "," * (at % 9 == 4) for at, row in enumerate(ROWS)]],
}


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("case", HEADERS)
def test_a_first_line_is_a_header_only_where_it_is_one(case, kf):
    if case == "numbers above repeated names":
        kf.refuses(write("t.csv", HEADERS[case]), "input.header")
        kf.reads("t.csv", "header=true")
    else:
        kf.reads(write("t.csv", HEADERS[case]))
    assert_groups(kf.predict("t.csv"))
    assert_groups(kf.export("--with-input").label)


@pytest.mark.parametrize(
    "top",
    [
        ["name,a,b,c,d", ",cm,kg,s,%"],
        ["name,a,b,c,d", ",-,-,-,-"],
        ["name,a,b,c,d", "-,[m],,,"],
        [",sales,sales,cost,cost", ",2020,2021,2020,2021"],
        [",first,first,second,second", "name,a,b,a,b"],
    ],
    ids=str,
)
def test_a_second_header_line_is_named(top, kf):
    kf.refuses(write("t.csv", [*top, *named_rows()]), "second header line or a line of units", "missing=mean")


@pytest.mark.parametrize(
    ("line", "cause"),
    [("name,a,b,c,d", "repeats the header"), ("#1001,2.5", "Line 32 "), ("x,1,2,3,4,5", "Line 32 ")],
)
@pytest.mark.usefixtures("either_way")
def test_a_line_that_is_no_row_is_named(line, cause, kf):
    kf.refuses(write("t.csv", ["name,a,b,c,d", *named_rows()[:30], line, *named_rows()[30:]]), cause)


@pytest.mark.parametrize("top", [[",a"], ["Source,a survey", "", "n,a"]], ids=str)
def test_one_feature_beside_an_index(top, kf):
    kf.reads(
        write("t.csv", [*top, *(f"{row},{value}" for row, value in enumerate(ROWS[:, 0] * 3 + ROWS[:, 1]))]), features=1
    )


@pytest.mark.parametrize("first", ["202011,202012,202101,202102", "customer,3,7,12,20"])
def test_a_line_that_may_be_a_header_is_asked_about(first, kf):
    rows = named_rows(names=[f"c{row}" for row in range(60)], rows=WHOLE)
    kf.refuses(
        write("t.csv", [first, *(rows if first[0] == "c" else [joined(row, ",") for row in WHOLE])]), "input.header"
    )


def test_empty_rows_are_counted(kf):
    kf.reads(write("t.csv", ["name,a,b,c,d", ",,,,", *named_rows(), ",,,,", ""]))
    assert "Skipped 2 rows in which every cell is empty" in kf.said.err


def test_ascii_that_turns_out_to_be_utf_8(kf):
    lines = [*["plain text of the usual kind, and more of it"] * 8000, "café", "naïve"]
    assert {"café", "naïve"} <= set(kf.fit(write("t.txt", lines), "text_column=0")["feature"])


def test_comments_are_counted(kf):
    lines = [joined(row, ",") for row in ROWS]
    kf.reads(write("t.csv", [*lines[:30], "#1.5,2,3,4", "# checked", *lines[30:]]))
    assert "Skipped 2 lines" in kf.said.err


@pytest.mark.parametrize("summary", ["sum", "mean"])
def test_a_summary_at_the_end_of_any_file(summary, kf):
    write("t/1.csv", ["name,a,b,c,d", *named_rows()[:30], joined([summary, *getattr(ROWS[:30], summary)(0)], ",")])
    write("t/2.csv", ["name,a,b,c,d", *named_rows()[30:]])
    kf.refuses("t", f"{summary}s of the others")


def test_parts_written_in_different_ways(kf):
    write("t/1.csv", ["name,a,b,c,d", *named_rows()[:20]])
    write("t/2.csv", named_rows()[20:21])
    write("t/3.csv", ["name,a,b,c,d"])
    turned = FRAME.assign(NAME=WORDS, note="late")[21:].iloc[:, ::-1]
    turned.to_csv("t/4.csv", sep=";", decimal=",", index=False, encoding="utf-16")
    assert kf.reads("t")["ids"].tolist() == WORDS
    assert kf.export("--with-input").note.tolist() == [""] * 21 + ["late"] * 39


@pytest.mark.parametrize("extra_in", [0, 1])
def test_parts_may_differ_only_in_columns_that_are_not_used(extra_in, kf):
    Path("t").mkdir()
    for number in range(2):
        part = FRAME.assign(note=["x", 1.5][number], **{"extra": NOISE} if number == extra_in else {})
        part[30 * number :][:30].to_parquet(f"t/{number}.parquet", index=False)
    kf.refuses("t", "only the first has extra")
    kf.reads("t", "exclude=[extra]")
    exported = kf.export("--with-input", name="all.parquet")
    assert (exported.extra.count(), set(exported.note)) == (30, {"x", "1.5"})


def grouped(rows, ending=""):
    return [joined((f"{value:,.0f}".replace(",", ".") + ending for value in row), ";") for row in rows * 50 + 1200]


@pytest.mark.parametrize("clear", [0, 1])
def test_one_decimal_mark_for_a_folder(clear, kf):
    for number in range(2):
        write(f"t/{number}.csv", ["a;b;c;d", *grouped(ROWS[30 * number :][:30], ",5" * (number == clear))])
    assert kf.reads("t")["centers"].min() > 1000


def test_a_decimal_mark_that_shows_late(kf, small_pieces):
    write("t.csv", ["a;b;c;d", *grouped(ROWS[:-1]), *grouped(ROWS[-1:], ",5")])
    assert kf.reads("t.csv")["centers"].min() > 1000


def test_new_rows_are_read_as_the_fitted_ones_were(kf):
    write("t.csv", ["a;b;c;d", *grouped(ROWS)])
    kf.refuses("t.csv", "input.decimal")
    result = kf.reads("t.csv", "decimal=,")
    np.testing.assert_array_equal(kf.predict("t.csv"), result["labels"])
    assert kf.export("--with-input", name="t.parquet").a.min() > 1000
    assert kf.reads("t.csv", "model.init=previous")["centers"].min() > 1000
    (FRAME * 50 + 1200).to_csv("plain.csv", index=False)
    np.testing.assert_array_equal(kf.predict("plain.csv"), result["labels"])


def test_numbers_as_names_in_another_order(kf):
    frame = FRAME.set_axis([2019, 2020, 2021, 2022], axis=1)
    frame.to_csv("t.csv", index=False)
    labels = kf.reads("t.csv")["labels"]
    frame[[2021, 2019, 2022, 2020]][:3].to_csv("few.csv", index=False)
    np.testing.assert_array_equal(kf.predict("few.csv"), labels[:3])


def test_a_given_dialect_is_remembered(kf):
    names = [f"Łódź {row}" for row in range(60)]
    Path("t.txt").write_bytes("\n".join(named_rows(":", names)).encode("cp1250"))
    kf.reads("t.txt", "delimiter=:", "encoding=cp1250")
    assert_groups(kf.predict("t.txt"))
    assert kf.export(result="new.zarr").id.tolist() == names


def test_new_rows_must_have_the_fitted_units(kf):
    FRAME.assign(b=FRAME.b.map("{}%".format)).to_csv("t.csv", index=False)
    FRAME.assign(b=FRAME.b / 100).to_csv("shares.csv", index=False)
    kf.reads("t.csv")
    assert_groups(kf.predict("t.csv"))
    assert "fitted on %" in kf.predict("shares.csv", status=2)


def test_workbooks(kf):
    with pd.ExcelWriter("t.xlsx") as book:
        pd.DataFrame({"About": ["Made up", "for a test"]}).to_excel(book, sheet_name="Read me", index=False)
        FRAME.assign(user_id=range(700, 760)).to_excel(book, sheet_name="2026", index=False, startrow=2, startcol=1)
        book.sheets["2026"]["A1"] = "Survey"
    assert kf.reads("t.xlsx")["ids"].tolist() == [str(number) for number in range(700, 760)]
    np.testing.assert_array_equal(kf.export("--with-input")[list("abcd")], ROWS)

    book = openpyxl.load_workbook("t.xlsx")
    book.copy_worksheet(book["2026"])["B9"] = "#DIV/0!"
    book.save("t.xlsx")
    kf.refuses("t.xlsx", "input.sheet")
    kf.refuses("t.xlsx", "data row 6", "sheet=2026 copy")
    kf.reads("t.xlsx", "sheet=2026")
    assert_groups(kf.predict("t.xlsx"))


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("name", ["t.jsonl", "t.jsonl.gz", "t.json", "t.txt"])
def test_json_lines(name, kf):
    FRAME.assign(id=2**62 + np.arange(60), note=None).to_json(name, orient="records", lines=True)
    assert kf.reads(name)["ids"].tolist() == [str(2**62 + row) for row in range(60)]
    np.testing.assert_array_equal(kf.export("--with-input")[list("abcd")], ROWS)


@pytest.mark.usefixtures("either_way")
def test_untidy_json_lines(kf):
    records = [{"a": a, "b": str(b) if row % 7 else b, "in": {"d": d, "c": c}} for row, (a, b, c, d) in enumerate(ROWS)]
    lines = [json.dumps(record) for record in records]
    assert kf.reads(write("t.jsonl", [*lines[:30], "  ", *lines[30:]]))["feature"].tolist() == [
        "a",
        "b",
        "in.d",
        "in.c",
    ]
    kf.refuses(write("t.jsonl", [*lines[:50], lines[50][:-9], *lines[51:]]), "Line 51 ")


def test_a_json_key_that_first_comes_late(kf, small_pieces):
    records = [{"stars": int(NOISE[row % 60])} for row in range(1200)]
    records += [{"stars": 1, "embedding": row} for row in ROWS.tolist()]
    groups = np.concatenate([np.full(1200, -1), GROUP])
    kf.reads(write("t.jsonl", map(json.dumps, records)), "missing=drop", groups=groups)


def libsvm(first_index, rows=ROWS):
    pairs = ([f"{index}:{value}" for index, value in enumerate(row, first_index) if value] for row in rows)
    return [joined([label, *each]) for label, each in zip(NOISE, pairs, strict=False)]


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("first_index", [0, 1])
def test_libsvm(first_index, kf):
    result = kf.reads(write("t.txt", ["# made by hand", *libsvm(first_index)]))
    third_alone = ROWS[::3] * [0, 0, 1, 0]
    assert set(kf.predict(write("few.txt", libsvm(first_index, third_alone)))) == {result["labels"][0]}


def test_wide_libsvm_is_sparse(kf):
    write("t.svm", [f"{line} {200_000 + row}:0.01" for row, line in enumerate(libsvm(1))])
    kf.reads("t.svm", features=200_059)
