# yaml-language-server: $schema=schema.json
# Ten clusters of 1,797 handwritten digits.
input:
  path: example://digits
model:
  k: 10
output:
  path: ../out/quickstart.zarr
  overwrite: true
