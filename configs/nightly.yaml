# yaml-language-server: $schema=schema.json
# Recluster every night, and keep each cluster's number:  kflock serve configs/nightly.yaml
input:
  path: example://blobs?rows=50000&features=8&clusters=6  # for your data, e.g. ../data/{yesterday}/*.parquet
  scale: standard
model:
  k: 6
  init: previous
output:
  path: ../out/nightly/{date}.zarr
  export: ../out/nightly/{date}-labels
schedule:
  cron: "0 2 * * *"
  timezone: UTC
