"""CID's tree, beside the same recursion on scikit-learn's dense SpectralClustering.

python benchmarks/cid.py [DATA]
"""

import json
import sys
import time
import warnings

import numpy as np
from sklearn.cluster import SpectralClustering
from sklearn.metrics import adjusted_rand_score

import recnb
from recnb.ids.cid import CidSettings, grow_tree, spectral_tree
from recnb.ids.spectral import incidence


def dense_tree(data, n, k):
    links = incidence(data)
    adjacency = (links @ links.T).toarray()
    np.fill_diagonal(adjacency, 0)
    model = SpectralClustering(
        n, affinity="precomputed", assign_labels="cluster_qr", random_state=0
    )
    warnings.filterwarnings("ignore", "Graph is not fully connected")
    return grow_tree(
        len(adjacency), lambda items: model.fit_predict(adjacency[np.ix_(items, items)]), k
    )


def main(source="beauty"):
    data, settings = recnb.load(source), CidSettings()
    result, labels = {"data": data.name, "n": settings.n, "k": settings.k}, []
    for name, build in {"ours": spectral_tree, "dense": dense_tree}.items():
        started = time.perf_counter()
        tree = build(data, settings.n, settings.k)
        result[f"{name}_seconds"] = round(time.perf_counter() - started, 2)
        labels.append(np.zeros(len(data.items)))
        for number, items in enumerate(tree.values()):
            labels[-1][items] = number
    result["adjusted_rand_index_of_final_clusters"] = round(adjusted_rand_score(*labels), 4)
    result["ratio"] = round(result["dense_seconds"] / result["ours_seconds"], 1)
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main(*sys.argv[1:])
