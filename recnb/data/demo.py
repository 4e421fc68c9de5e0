"""A synthetic shop with the three kinds of structure that ID schemes try to capture.

Semantic: shoppers linger in an aisle. Collaborative: each shopper belongs to a taste group, which
cuts across aisles and which no title or category reveals. Sequential: items have follow-ups.
"""

import numpy as np
import pandas as pd

AISLES = {
    "Kitchen": {"Coffee": "Grinder Kettle", "Baking": "Tin Whisk Scale", "Storage": "Jar Box"},
    "Garden": {"Tools": "Spade Rake", "Seeds": "Basil Tomato Poppy", "Storage": "Shed Rack"},
    "Outdoors": {"Camping": "Tent Stove", "Cycling": "Pump Helmet Lock", "Tools": "Knife Axe"},
    "Studio": {"Painting": "Brush Easel", "Writing": "Pen Notebook Ink", "Music": "Tuner Capo"},
}
QUALITIES = ["Classic", "Compact", "Deluxe", "Everyday", "Large", "Light", "Rustic", "Sturdy"]
COLOURS = ["Black", "Blue", "Copper", "Green", "Grey", "Red", "White", "Yellow"]
TASTES = 12
START = 1_700_000_000
DAY = 86_400
DEMOS = {"demo": {}, "demo-source": {"users": 1000, "items": 300, "seed": 1}}
"""The shops by name. The second has other items and shoppers, to pre-train on."""


def demo_shop(
    users: int = 2000, items: int = 600, seed: int = 0
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The events and the catalogue of a generated shop."""
    rng = np.random.default_rng(seed)
    shelves = [(top, sub, goods.split()) for top in AISLES for sub, goods in AISLES[top].items()]
    aisle, taste = rng.integers(len(shelves), size=items), rng.integers(TASTES, size=items)
    keys = np.array([f"P{number:04d}" for number in range(items)])
    catalogue = pd.DataFrame(
        {
            "item": keys,
            "title": [
                f"{rng.choice(shelves[a][2])}, {rng.choice(QUALITIES)} {rng.choice(COLOURS)}"
                for a in aisle
            ],
            "categories": [["Shop", *shelves[a][:2]] for a in aisle],
        }
    )

    appeal = rng.normal(scale=0.6, size=items)

    def choose(liked: np.ndarray, near: np.ndarray, owned: np.ndarray) -> np.ndarray:
        utility = appeal + 3.5 * (taste == liked[:, None]) + 2.5 * (aisle == near[:, None])
        return np.where(owned, -np.inf, utility + rng.gumbel(size=utility.shape)).argmax(axis=1)

    follow_up = choose(taste, aisle, np.eye(items, dtype=bool))
    lengths = np.minimum(4 + rng.geometric(0.25, size=users), min(30, items))
    liked, everyone = rng.integers(TASTES, size=users), np.arange(users)
    owned = np.zeros((users, items), bool)
    bought = [choose(liked, rng.integers(len(shelves), size=users), owned)]
    for _ in range(1, lengths.max()):
        last = bought[-1]
        owned[everyone, last] = True
        follows = (rng.random(users) < 0.25) & ~owned[everyone, follow_up[last]]
        bought.append(np.where(follows, follow_up[last], choose(liked, aisle[last], owned)))

    waits = rng.integers(60, 20 * DAY, size=(users, len(bought)))
    times = START + rng.integers(365 * DAY, size=(users, 1)) + waits.cumsum(axis=1)
    user, step = np.nonzero(np.arange(len(bought)) < lengths[:, None])
    events = pd.DataFrame(
        {
            "user": [f"U{number:04d}" for number in user],
            "item": keys[np.stack(bought, axis=1)[user, step]],
            "timestamp": times[user, step],
        }
    )
    return events, catalogue
