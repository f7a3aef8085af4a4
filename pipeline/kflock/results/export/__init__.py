"""A stored result as CSV, TSV or Parquet, with or without its input's columns."""
