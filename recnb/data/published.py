"""The public data sets by name, and where their files are."""

import re
from typing import NamedTuple

SNAP = "https://snap.stanford.edu/data/amazon/productGraph/categoryFiles"
UCSD = "https://mcauleylab.ucsd.edu/public_datasets/data"
GITHUB = "https://raw.githubusercontent.com"
INDEXING_YELP = f"{GITHUB}/Wenyueh/LLM-RecSys-ID/2200ad9/data/yelp"

AMAZON = {
    "2014": [f"{SNAP}/reviews_{{}}_5.json.gz", f"{SNAP}/meta_{{}}.json.gz"],
    "2018": [
        f"{UCSD}/amazon_v2/categoryFilesSmall/{{}}.csv",
        f"{UCSD}/amazon_v2/metaFiles2/meta_{{}}.json.gz",
    ],
    "2023": [
        f"{UCSD}/amazon_2023/benchmark/5core/rating_only/{{}}.csv.gz",
        f"{UCSD}/amazon_2023/raw/meta_categories/meta_{{}}.jsonl.gz",
    ],
}
ANY_AMAZON = re.compile(rf"amazon-({'|'.join(AMAZON)})/(\w+)")
"""Any other category, as in amazon-2018/Gift_Cards."""


class Published(NamedTuple):
    title: str
    """Its name in the papers' tables."""
    counts: tuple[int, int, int]
    """Users, items and events in the papers."""
    addresses: list[str]


def amazon(year: str, category: str) -> list[str]:
    return [address.format(category) for address in AMAZON[year]]


def _of_2018(title: str, category: str, users: int, items: int, events: int) -> Published:
    return Published(title, (users, items, events), amazon("2018", category))


PUBLISHED = {
    "beauty": Published("Beauty", (22_363, 12_101, 198_502), amazon("2014", "Beauty")),
    "sports": Published("Sports", (35_598, 18_357, 296_337), amazon("2014", "Sports_and_Outdoors")),
    # Today's Yelp release covers other cities, so this is built from the authors' sequences.
    "yelp": Published(
        "Yelp",
        (30_431, 20_033, 316_354),
        [
            f"{INDEXING_YELP}/sequential_data.txt",
            f"{INDEXING_YELP}/datamaps.json",
            f"{INDEXING_YELP}/closed_categories.json",
            f"{GITHUB}/HonghuiBao2000/LETTER/ce037d2c2986d144554e04a70ad5c9a1959eb44f"
            "/data/Yelp/Yelp.item.json",
        ],
    ),
    "scientific": _of_2018("Scientific", "Industrial_and_Scientific", 8_442, 4_385, 59_427),
    "pantry": _of_2018("Pantry", "Prime_Pantry", 13_101, 4_898, 126_962),
    "instruments": _of_2018("Instruments", "Musical_Instruments", 24_962, 9_964, 208_926),
    "arts": _of_2018("Arts", "Arts_Crafts_and_Sewing", 45_486, 21_019, 395_150),
    "office": _of_2018("Office", "Office_Products", 87_436, 25_986, 684_837),
    "online-retail": Published(
        "Online Retail",
        (16_520, 3_469, 519_906),
        ["https://archive.ics.uci.edu/static/public/352/online+retail.zip"],
    ),
    "food": _of_2018("Food", "Grocery_and_Gourmet_Food", 115_349, 39_670, 1_027_413),
    "cds": _of_2018("CDs", "CDs_and_Vinyl", 94_010, 64_439, 1_118_563),
    "kindle": _of_2018("Kindle", "Kindle_Store", 138_436, 98_111, 2_204_596),
    "movies": _of_2018("Movies", "Movies_and_TV", 281_700, 59_203, 3_226_731),
    "home": _of_2018("Home", "Home_and_Kitchen", 731_913, 185_552, 6_451_926),
}


def addresses(name: str) -> list[str]:
    """The files of a public data set; none for any other name."""
    if match := ANY_AMAZON.fullmatch(name):
        return amazon(match[1], match[2])
    return PUBLISHED[name].addresses if name in PUBLISHED else []
