"""Prints a digest of every bit of some varied fits, for a comparison across processors."""

import hashlib
import json

import numpy as np
import scipy.sparse
from reference import blobs

from kflock import KMeans


def digest(rows, k, weights=None, **settings):
    model = KMeans(k, random_state=0, **settings).fit(rows, sample_weight=weights)
    parts = model.cluster_centers_, model.labels_, np.array([model.inertia_, model.n_iter_, model.n_passes_])
    return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()


def digests():
    rng = np.random.default_rng(0)
    rows = blobs(9000, 13, 30, spread=1.5)
    sparse = scipy.sparse.csr_matrix(rows * (rng.random(rows.shape) < 0.4))
    return {
        "breathing, float32": digest(rows.astype("f4"), 40),
        "swaps, weights": digest(rows, 7, rng.uniform(0, 2, len(rows))),
        "wide bytes": digest((blobs(1500, 203, 20, spread=0.5) * 20 + 128).astype("u1"), 150, max_iter=10),
        "coreset": digest(blobs(130_000, 3, 9, spread=3).astype("f4"), 9),
        "pearson, mini-batch": digest(rows, 12, metric="pearson", algorithm="minibatch"),
        "sparse, cosine": digest(sparse, 9, metric="cosine"),
        "medoids, k-means++": digest(rows, 6, medoids=True, init="k-means++"),
    }


if __name__ == "__main__":
    print(json.dumps(digests()))
