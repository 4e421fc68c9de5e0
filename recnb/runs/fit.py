"""`fit`, `fit_many` and `pretrain`: ask for runs, and get them from the cache or by computing."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from recnb.data.dataset import Data
from recnb.data.pooling import pooled
from recnb.data.read import Table
from recnb.data.sources import load
from recnb.errors import RecnbError, label_errors
from recnb.models.registry import PRETRAINING, model_class
from recnb.runs.batch import Executor, compute_all
from recnb.runs.compute import compute
from recnb.runs.folder import folder_of, is_finished
from recnb.runs.forecast import announce
from recnb.runs.progress import showing
from recnb.runs.run import Pretrained, Run
from recnb.runs.spec import Spec


def _finish(spec: Spec) -> Path:
    folder = folder_of(spec)
    if not is_finished(folder):
        announce([(str(spec), spec)])
        with showing({str(spec): 1}) as show_progress:
            compute(spec, folder, partial(show_progress, str(spec)))
    return folder


def fit(data: Data | Table, model: str | None = None, **settings: Any) -> Run:
    """Train a model and rank every user's held-out items, unless the cache has this run.

    `scheme` is a name, the result of `index` or a dict of token lists, and `seed` seeds the
    training. Any other keyword is a setting of the model or of a named scheme. With no model it
    trains the strongest or, given a scheme, the compact backbone.
    """
    spec = Spec.of(data, model, **settings)
    return Run(_finish(spec), spec)


def fit_many[Label](runs: Mapping[Label, Mapping[str, Any]], **execution: Any) -> dict[Label, Run]:
    """`fit` each set of keyword arguments, in parallel processes.

    `workers` caps the runs at a time; `executor="slurm"` and `slurm` send them to a cluster.
    """
    executor, specs = Executor.parse(execution, "fit_many"), {}
    for label, arguments in runs.items():
        if not isinstance(arguments, Mapping) or "data" not in arguments:
            raise RecnbError(f"run {label!r} must be a dict of fit's arguments, data among them")
        with label_errors(label):
            specs[label] = Spec.of(**arguments)
    compute_all([(str(label), spec) for label, spec in specs.items()], executor)
    return {label: Run(folder_of(spec), spec) for label, spec in specs.items()}


def pretraining_spec(domains: Sequence[Data | Table], method: str, **settings: Any) -> Spec:
    model = model_class(method + PRETRAINING)
    given = domains if isinstance(domains, list | tuple) else [domains]
    loaded = [domain if isinstance(domain, Data) else load(domain) for domain in given]
    if not loaded:
        raise RecnbError("pre-training needs at least one domain")
    for domain in loaded:
        model.check(domain)
    return Spec.of(pooled(loaded), method + PRETRAINING, **settings)


def pretrain(domains: Sequence[Data | Table], method: str, **settings: Any) -> Pretrained:
    """Pre-train on other domains by `method`: cowpirec, unisrec, zesrec or morec. It is cached.

    Give the result to `fit` as `pretrained`, with the model of the same name.
    """
    spec = pretraining_spec(domains, method, **settings)
    return Pretrained(_finish(spec), spec)
