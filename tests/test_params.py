import pytest
from helpers import ROOT

import recnb
from recnb.models.workload import count_targets
from recnb.overrides import parse_assignments
from recnb.runs.spec import Spec
from recnb.study.params import Params, read_params, with_changes


def params(*assignments, base="cpu"):
    return Params.parse(with_changes(read_params(base), parse_assignments(assignments)), "params")


@pytest.mark.parametrize("path", sorted((ROOT / "params").glob("*.yaml")), ids=lambda p: p.stem)
def test_the_shipped_params_are_valid(path):
    assert params(base=str(path)).name == path.stem


def test_hybrids_take_their_parts_settings_and_data_sets_their_own():
    checked = params(
        "schemes.cid.tokens=per-cluster", "schemes.semid.tree=false", "schemes.semid+cid.n=3"
    )
    assert checked.recipe("yelp").scheme_settings("cid+iid") == {
        "tokens": "per-cluster",
        "n": 20,
        "k": 200,
    }
    assert checked.recipe("beauty").scheme_settings("semid+cid") == {
        "tree": False,
        "tokens": "per-cluster",
        "n": 3,
        "k": 500,
    }


def test_a_study_has_its_own_values_but_a_change_holds_for_all():
    assert params().of_notebook("transfer/1_data").datasets == ["scientific", "online-retail"]
    changed = params("datasets=[orders.csv]", "training.epochs=1").of_notebook("transfer/1_data")
    assert changed.datasets == ["orders.csv"]
    assert changed.training == params().of_notebook("transfer").training | {"epochs": 1}


def test_the_authors_params_are_the_papers_with_their_codes_choices():
    paper, authors = params(base="paper"), params(base="authors")
    assert authors.per_dataset == paper.per_dataset
    assert authors.models["p5"] == paper.models["p5"] | {
        "max_tokens": 10,
        "batch_size": 64,
        "epochs": 10,
    }
    assert authors.recipe("beauty").scheme_settings("cid")["tokens"] == "per-cluster"
    assert authors.of_notebook("transfer").pretraining["cowpirec"]["softmax_over"] == "text"


def test_the_authors_params_take_their_logged_steps_on_beauty(beauty):
    settings = params(base="authors").models["p5"]
    assert Spec.of(beauty, "p5", scheme="iid", **settings).workload.steps == 205_340


@pytest.mark.usefixtures("real_data")
@pytest.mark.parametrize("dataset", ["scientific", "pantry", "online-retail"])
def test_the_papers_params_fine_tune_on_2048_targets_a_step(dataset):
    training, data = (
        params(base="paper").of_notebook("transfer").recipe(dataset).training,
        recnb.load(dataset),
    )
    spec = Spec.of(
        data, "sasrec", **{name: training[name] for name in ("batch_size", "min_steps")}, epochs=1
    )
    assert count_targets(data) / spec.workload.steps == pytest.approx(2048, rel=0.03)


def test_a_rate_that_yaml_reads_as_text_is_still_a_number(small):
    settings = params("models.compact.learning_rate=1e-3").models["compact"]
    assert recnb.fit(small, "compact", epochs=1, **settings).spec.settings.learning_rate == 0.001


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("seed=1", "unknown params setting 'seed'; did you mean 'seeds'"),
        ("seeds=[0,0]", "repeated"),
        ("datasets=beauty", "datasets='beauty'.*list"),
        ("backbone=p6", "unknown model 'p6'"),
        ("backbone=popularity", "reads no IDs"),
        ("models.compact.epocs=3", "did you mean 'epochs'"),
        ("schemes.cdi.n=3", "did you mean 'cid'"),
        ("per_dataset.yelp.schemes.cid.k=5", "N must not exceed k"),
        ("per_dataset.yelp.scheme.cid.k=5", "did you mean 'schemes'"),
        ("per_dataset.yelpp.load.min_events=5", "did you mean 'yelp'"),
        ("load.min_event=5", "did you mean 'min_events'"),
        ("per_study.transfer.search.widht=[8]", "did you mean 'width'"),
        ("pretraining.cowpirec.epoch=1", "did you mean 'epochs'"),
        ("slurm.minute=5", "did you mean 'minutes'"),
        ("seeds", "KEY=VALUE"),
    ],
)
def test_bad_params(assignment, message):
    with pytest.raises(recnb.RecnbError, match=message):
        params(assignment)


def test_a_transfer_model_takes_its_own_settings_then_its_data_sets_then_the_shared(tmp_path):
    checked = params(
        f"out={tmp_path}",
        "training={epochs: 7, dropout: 0.25, learning_rate: 0.5}",
        "per_dataset.demo.training={dropout: 0.125, learning_rate: 0.25}",
        base="demo",
    )
    study = recnb.TransferStudy.open("transfer/4_fine_tuning", checked)
    found = study._arguments("demo", {"model": "sasrec_t", "learning_rate": 0.75})
    assert (found["epochs"], found["dropout"], found["learning_rate"]) == (7, 0.125, 0.75)
