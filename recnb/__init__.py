"""How should a language-model recommender represent an item?"""

lazy from recnb.data.dataset import Data
lazy from recnb.data.sources import load
lazy from recnb.errors import MissingInput, RecnbError
lazy from recnb.ids.base import Ids
lazy from recnb.ids.schemes import index
lazy from recnb.report.tabulate import table
lazy from recnb.results.selection import load_results
lazy from recnb.runs.fit import fit, fit_many, pretrain
lazy from recnb.runs.run import Pretrained, Run, open_run
lazy from recnb.study.study import Study
lazy from recnb.study.transfer import TransferStudy
lazy from recnb.text.word_graph import word_graph

__version__ = "0.1.0"
__all__ = [
    "Data",
    "Ids",
    "MissingInput",
    "Pretrained",
    "RecnbError",
    "Run",
    "Study",
    "TransferStudy",
    "fit",
    "fit_many",
    "index",
    "load",
    "load_results",
    "open_run",
    "pretrain",
    "table",
    "word_graph",
]
