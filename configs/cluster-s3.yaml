# yaml-language-server: $schema=schema.json
# Embeddings in S3, on a running Dask cluster. Credentials come from the environment; see docs/cluster.md.
input:
  path: s3://my-bucket/embeddings.zarr
model:
  k: 1000
  metric: cosine
compute:
  scheduler: tcp://127.0.0.1:8786
  memory: 8GB
output:
  path: s3://my-bucket/clusters/{date}.zarr
