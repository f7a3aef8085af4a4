# yaml-language-server: $schema=schema.json
# Topics in a column of text. The summary names each cluster's top terms.
input:
  path: documents.csv
  text_column: text
model:
  k: 3
output:
  path: ../out/documents.zarr
  overwrite: true
