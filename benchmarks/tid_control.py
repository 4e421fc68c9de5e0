"""Is TID's score due to the titles? This deals them out at random and reads validation only.

python benchmarks/tid_control.py
"""

import numpy as np

import recnb


def main():
    beauty = recnb.load("beauty")
    titles = np.random.default_rng(0).permutation(beauty.catalogue.title)
    shuffled = recnb.load("beauty", beauty.catalogue.assign(title=titles), name="shuffled titles")
    print(recnb.table({"TID": recnb.fit(shuffled, "compact", scheme="tid")}, split="valid"))


if __name__ == "__main__":
    main()
