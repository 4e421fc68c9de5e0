"""The numbers that the papers print, errors included."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from recnb.data.dataset import Data
from recnb.data.published import PUBLISHED
from recnb.results.run_result import RunDescription

NAMES = {key: known.title for key, known in PUBLISHED.items()} | {
    "demo": "Demo (synthetic)",
    "demo-source": "Second demo (synthetic)",
}
COUNTS = {key: known.counts for key, known in PUBLISHED.items()}
SAME_ROW = {"SID-file": ["SID", "SID-TSO"]}
"""The paper's time order was file order."""
BASELINES = {"Caser", "HGN", "GRU4Rec", "BERT4Rec", "FDSA", "SASRec", "S3-Rec"}
MISCOPIED = {("Yelp", "SASRec"), ("Yelp", "GRU4Rec"), ("Yelp", "Caser")}
"""These rows match other models' columns in the S3-Rec table that they were taken from."""
MODELS = {
    "indexing": "for a scheme, that of P5 on t5-small",
    "transfer": "with bert-base-uncased, pre-trained on the paper's five domains",
}
ROUNDING = 0.00005


def name(dataset: str) -> str:
    return NAMES.get(dataset, dataset)


def is_papers(data: Data | RunDescription) -> bool:
    """Whether `data` has the name, the counts and the split of a set in the papers."""
    if isinstance(data, Data):
        return COUNTS.get(data.name) == data.counts and data.tested is None
    return COUNTS.get(data.dataset) == tuple(data.counts) and data.is_leave_one_out


@cache
def read(table: str) -> pd.DataFrame:
    return pd.read_csv(Path(__file__).with_name("papers") / f"{table}.csv")


def datasets(table: str) -> list[str]:
    """Those that a table covers, by the names that `recnb.load` takes."""
    keys = {title: key for key, title in NAMES.items()}
    return [keys[title] for title in read(table).dataset.unique()]


def row(table: str, dataset: str, method: str, seen: str) -> dict[str, float]:
    """A method's values by metric, if the paper measured it under this seen-item rule."""
    if seen != ("hide" if table.startswith("indexing") and method in BASELINES else "keep"):
        return {}
    cells = read(table)
    cells = cells[
        (cells.dataset == NAMES.get(dataset)) & cells.method.isin(SAME_ROW.get(method, [method]))
    ]
    return dict(zip(cells.metric, cells.value, strict=True))


def is_impossible(values: dict[str, float]) -> bool:
    """Hits at ranks 6 to 10 each add between 1/log2(11) and 1/log2(7) to NDCG, with one target."""
    if not {"HR@5", "HR@10", "NDCG@5", "NDCG@10"} <= values.keys():
        return False
    hits, gain = values["HR@10"] - values["HR@5"], values["NDCG@10"] - values["NDCG@5"]
    slack = 2 * ROUNDING
    return not (hits - slack) / np.log2(11) - slack <= gain <= (hits + slack) / np.log2(7) + slack
