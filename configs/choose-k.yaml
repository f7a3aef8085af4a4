# yaml-language-server: $schema=schema.json
# Try several k with two seeds each, then:  kflock report out/choose-k.zarr -o out/choose-k.html
input:
  path: example://blobs?rows=20000&features=4&clusters=7
output:
  path: ../out/choose-k.zarr
  overwrite: true
sweep:
  model.k: 2..12
  model.seed: [0, 1]
