"""The study of CoWPiRec: pre-training first, and each method's settings chosen on validation."""

from collections.abc import Mapping
from functools import cached_property
from itertools import product
from typing import Any

from recnb.data.dataset import Data
from recnb.data.pooling import pooled
from recnb.data.sources import load
from recnb.errors import MissingInput
from recnb.metrics import per_user
from recnb.models.registry import PRETRAININGS, model_class
from recnb.models.transfer.network import SHAPE
from recnb.report import published
from recnb.report.gains import GainTable
from recnb.results.run_result import Gap
from recnb.runs.fit import pretraining_spec
from recnb.runs.run import Pretrained, Run
from recnb.runs.spec import Spec
from recnb.study.fitting import NOT_COMPUTED, Cell, Cells, Results
from recnb.study.methods import Methods
from recnb.study.run_request import RunRequest
from recnb.study.study import Study
from recnb.text.texts import require_text

METRICS = ("HR@10", "HR@50", "NDCG@10", "NDCG@50")
KEEP_THEIR_NETWORK = ("zesrec", "unisrec")


class TransferStudy(Study):
    @cached_property
    def domains(self) -> list[Data]:
        """The data sets to pre-train on; by default, the training events of the targets."""
        domains = [load(name) for name in self.params.sources] or list(self.data.values())
        for domain in domains:
            require_text(domain, "pre-training")
        return domains

    @cached_property
    def source(self) -> Data:
        return pooled(self.domains)

    @cached_property
    def _specs(self) -> dict[str, Spec]:
        return {}

    def _pretraining(self, method: str, seed: int, shape: Mapping[str, Any]) -> Spec:
        given = {"encoder": self.params.encoder, **self.params.pretraining.get(method, {})}
        if method in KEEP_THEIR_NETWORK:
            given |= {name: value for name, value in shape.items() if name in SHAPE}
        if (key := repr((method, seed, given))) not in self._specs:
            self._specs[key] = pretraining_spec([self.source], method, seed=seed, **given)
        return self._specs[key]

    def pretrain(self, *methods: str) -> dict[str, Pretrained]:
        """Each method's pre-training, with the first seed."""
        specs = {
            m: self._pretraining(m, self.params.seeds[0], self.params.training) for m in methods
        }
        results = self._fitter.run_pretrainings(specs.values())
        self._note_runs(results.values())
        return {method: results[spec.key] for method, spec in specs.items()}

    def _arguments(self, dataset: str, method: Mapping[str, Any]) -> dict[str, Any]:
        """The settings that all methods share lie under each model's own."""
        model = method["model"]
        shared = self.params.recipe(dataset).training | {"encoder": self.params.encoder}
        known = model_class(model).Settings.model_fields
        arguments = {k: v for k, v in shared.items() if k in known}
        arguments |= super()._arguments(dataset, method)
        if model in PRETRAININGS:
            del arguments["encoder"]
        return arguments

    def _build_request(self, arguments: dict[str, Any]) -> RunRequest:
        """A run starts from the pre-training of its own seed."""
        if (model := arguments["model"]) not in PRETRAININGS:
            return super()._build_request(arguments)
        pretraining = self._pretraining(model, arguments["seed"], arguments)
        if model in KEEP_THEIR_NETWORK or arguments.get("zero_shot"):
            arguments = {name: value for name, value in arguments.items() if name not in SHAPE}
        values = {k: v for k, v in arguments.items() if k not in ("data", "model", "seed")}
        settings = model_class(model).Settings.parse(values | {"pretrained": ""}, model)
        provisional = Spec(arguments["data"], None, model, settings, arguments["seed"])
        return RunRequest(provisional, pretraining, arguments)

    def search(self, methods: Methods, seeds: list[int] | None = None) -> Results:
        """Each method at its best settings on validation, with the first seed; then with the rest.

        A method's `search` adds to that of the params, which zero-shot methods leave out.
        """
        seeds, tried = seeds or self.params.seeds, Cells()
        candidates: dict[tuple[str, str], list[tuple[str, str]]] = {}
        for (dataset, data), (name, method) in product(self.data.items(), methods.items()):
            fixed = {key: value for key, value in method.items() if key != "search"}
            grid = ({} if fixed.get("zero_shot") else self.params.search) | method.get("search", {})
            for values in product(*grid.values()):
                changes = dict(zip(grid, values, strict=True))
                place = (data.name, " ".join([name, *(f"{k}={v}" for k, v in changes.items())]))
                candidates.setdefault((data.name, name), []).append(place)
                try:
                    tried[place] = Cell(self._arguments(dataset, fixed | changes), seeds[:1], name)
                except MissingInput as error:
                    tried[place] = Gap(str(error))
        results, chosen = self._fit(tried), Cells()
        for cell, places in candidates.items():
            best = tried[max(places, key=lambda place: _validation(results[place]))]
            if any(results[place] == NOT_COMPUTED for place in places):
                best = NOT_COMPUTED
            chosen[cell] = best if isinstance(best, Gap) else best._replace(seeds=seeds)
        return self._fit(chosen)

    def caption(self) -> str:
        encoder = self.params.encoder.rstrip("/").rsplit("/", 1)[-1]
        names = ", ".join(published.name(domain.name) for domain in self.domains)
        return f"params {self.params.name}, encoder {encoder}, pre-trained on {names}"

    def gains(
        self, results: Results, name: str | None = None, proposed: str = "CoWPiRec", note: str = ""
    ) -> GainTable:
        """`results` beside the paper's table `name`, whose other data sets show as gaps."""
        paper, gaps = name and f"transfer-{name}", Results()
        if paper and any(published.is_papers(data) for data in self.data.values()):
            gap = Gap(f"params {self.params.name} do not include this data set")
            methods = dict.fromkeys(method for _, method in results)
            gaps = {(d, m): gap for d in published.datasets(paper) for m in methods}
        cells = results | {place: gap for place, gap in gaps.items() if place not in results}
        return GainTable(
            cells,
            self.params.name,
            paper,
            metrics=METRICS,
            proposed=[proposed],
            about=", ".join(filter(None, [self.caption(), note])),
        )


def _validation(cell: list[Run] | Gap) -> float:
    if isinstance(cell, Gap):
        return 0
    return float(per_user(cell[0].rank_arrays["valid/keep"], "NDCG@10").mean())
