"""Tables: decide once how the whole input is read, record that as a `Reading`, then parse each piece by it.

`table` joins the files, `roles` decides what each column is for, `parsing` turns one piece into numbers, and `loading`
runs all that. Each format is a `Part`: `delimited`, `workbook`, `json_lines` and `parquet`.
"""
