"""The rows that several notebooks share, by their names in the paper."""

from typing import Any

Methods = dict[str, dict[str, Any]]
"""By row: a `scheme` for the backbone, or a `model`, and any settings of either."""

BASELINES: Methods = {
    "Popularity": {"model": "popularity"},
    "Caser": {"model": "caser"},
    "HGN": {"model": "hgn"},
    "GRU4Rec": {"model": "gru4rec"},
    "BERT4Rec": {"model": "bert4rec"},
    "FDSA": {"model": "fdsa"},
    "SASRec": {"model": "sasrec"},
    "S3-Rec": {"model": "s3rec"},
    "SASRec-softmax": {"model": "sasrec", "loss": "softmax"},
}

SCHEMES: Methods = {
    "RID": {"scheme": "rid"},
    "TID": {"scheme": "tid"},
    "IID": {"scheme": "iid"},
    "SID": {"scheme": "sid"},
    "SID-file": {"scheme": "sid", "order": "file"},
    "CID": {"scheme": "cid"},
    "SemID": {"scheme": "semid"},
    "SID+IID": {"scheme": "sid+iid"},
    "CID+IID": {"scheme": "cid+iid"},
    "SemID+IID": {"scheme": "semid+iid"},
    "SemID+CID": {"scheme": "semid+cid"},
}


def pick(*names: str) -> Methods:
    return {name: SCHEMES[name] for name in names}


TRANSFER: Methods = {
    "SASRec": {"model": "sasrec", "loss": "softmax"},
    "BERT4Rec": {"model": "bert4rec"},
    "S3Rec_T": {"model": "s3rec_t"},
    "SASRec_T": {"model": "sasrec_t"},
    "ZESRec": {"model": "zesrec"},
    "UniSRec": {"model": "unisrec"},
    "MoRec": {"model": "morec"},
    "CoWPiRec": {"model": "cowpirec"},
}
ZERO_SHOT: Methods = {
    name: TRANSFER[name] | {"zero_shot": True}
    for name in ("ZESRec", "S3Rec_T", "UniSRec", "MoRec", "CoWPiRec")
}
