"""Each peer as a function that clusters, labels every row, and returns the centres."""

import numpy as np


def scikit_learn(rows, k, **settings):
    from sklearn.cluster import KMeans

    return KMeans(k, **settings).fit(rows).cluster_centers_


def minibatch(rows, k, seed):
    from sklearn.cluster import MiniBatchKMeans

    return MiniBatchKMeans(k, random_state=seed).fit(rows).cluster_centers_


def intelex(rows, k, **settings):
    from sklearnex.cluster import KMeans

    return KMeans(k, **settings).fit(rows).cluster_centers_


def faiss(rows, k, start=None, **settings):
    import faiss

    model = faiss.Kmeans(rows.shape[1], k, **settings)
    model.train(rows, init_centroids=start)
    model.index.search(rows, 1)
    return model.centroids


def dask_ml(rows, k, **settings):
    from dask_ml.cluster import KMeans

    model = KMeans(k, **settings).fit(rows)
    np.asarray(model.labels_)
    return model.cluster_centers_


def superkmeans(rows, k, **settings):
    from superkmeans import SuperKMeans

    model = SuperKMeans(n_clusters=k, dimensionality=rows.shape[1], **settings)
    centers = model.train(rows)
    model.assign(rows, centers)
    return centers


def sparsekmeans(rows, k, start, steps):
    import graphblas
    import scipy.sparse
    from sparsekmeans import LloydKmeans

    from kflock.resources import usable_cores

    class Started(LloydKmeans):
        def _initialize_centroids(self, rows):
            return graphblas.io.from_scipy_sparse(scipy.sparse.csr_matrix(start))

    Started(n_clusters=k, max_iter=steps, tol=0, n_threads=usable_cores()).fit(rows)


def bkmeans(rows, k, seed):
    from bkmeans import BKMeans

    return BKMeans(n_clusters=k, random_state=seed).fit(rows).cluster_centers_
