"""Does pre-trained t5-small learn? P5 beside popularity and the compact backbone, on a dense slice.

python benchmarks/p5_slice.py    (about an hour on two cores, one for each P5 run)
"""

import recnb

ITEMS = 200
SCHEMES = {"CID+IID": {"scheme": "cid+iid", "n": 10, "k": 50}, "RID": {"scheme": "rid"}}
P5 = {"model": "p5", "max_steps": 1800, "batch_size": 16, "max_history": 5, "threads": 1}


def dense_slice():
    """Beauty's most popular items, filtered again to 5 events and split again."""
    beauty = recnb.load("beauty")
    events = beauty.to_frame()
    popular = events.item[events.split == "train"].value_counts().index[:ITEMS]
    return recnb.load(events[events.item.isin(popular)], beauty.catalogue, name="slice")


def main():
    data = dense_slice()
    wanted = {f"P5, {name}": P5 | scheme for name, scheme in SCHEMES.items()}
    wanted |= {
        f"Compact, {name}": {"model": "compact"} | scheme for name, scheme in SCHEMES.items()
    }
    wanted["Popularity"] = {"model": "popularity"}
    runs = recnb.fit_many({name: {"data": data} | settings for name, settings in wanted.items()})
    print(data, recnb.table(runs), recnb.table(runs, seen="hide"), *runs.values(), sep="\n\n")


if __name__ == "__main__":
    main()
