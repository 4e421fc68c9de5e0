"""Models by name. A model's module is imported only when it is asked for."""

from importlib import import_module

from recnb.errors import unknown
from recnb.models.base import Model

MODELS = {
    "blend": "recnb.models.blend.model:Blend",
    "compact": "recnb.models.compact:Compact",
    "p5": "recnb.models.p5.model:P5",
    "caser": "recnb.models.baselines.caser:Caser",
    "hgn": "recnb.models.baselines.hgn:Hgn",
    "gru4rec": "recnb.models.baselines.gru4rec:Gru4rec",
    "bert4rec": "recnb.models.baselines.bert4rec:Bert4rec",
    "fdsa": "recnb.models.baselines.fdsa:Fdsa",
    "sasrec": "recnb.models.baselines.sasrec:Sasrec",
    "s3rec": "recnb.models.baselines.s3rec:S3rec",
    "popularity": "recnb.models.popularity:Popularity",
    "cowpirec": "recnb.models.transfer.recommenders:Cowpirec",
    "sasrec_t": "recnb.models.transfer.recommenders:TextSasrec",
    "zesrec": "recnb.models.transfer.recommenders:Zesrec",
    "unisrec": "recnb.models.transfer.recommenders:Unisrec",
    "morec": "recnb.models.transfer.recommenders:Morec",
    "s3rec_t": "recnb.models.transfer.s3rec:TextS3rec",
}
PRETRAININGS = {
    "cowpirec": "recnb.models.transfer.graph_pretraining:GraphPretraining",
    "zesrec": "recnb.models.transfer.sequence_pretraining:ZesrecPretraining",
    "unisrec": "recnb.models.transfer.sequence_pretraining:UnisrecPretraining",
    "morec": "recnb.models.transfer.sequence_pretraining:MorecPretraining",
}
PRETRAINING = " pre-training"
"""Follows the name of a method, to name its pre-training as a model."""
DEFAULT_MODEL, DEFAULT_BACKBONE = "blend", "compact"


def model_class(name: str) -> type[Model]:
    method = name.removesuffix(PRETRAINING)
    kind, known = ("model", MODELS) if method == name else ("pre-training", PRETRAININGS)
    if method not in known:
        raise unknown(kind, method, known)
    module, attribute = known[method].split(":")
    found: type[Model] = getattr(import_module(module), attribute)
    return found
