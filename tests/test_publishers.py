"""The publishers' own files, from the samples beside the prepared data sets."""

import gzip
import shutil
import zipfile

import pandas as pd
import pytest

import recnb


@pytest.fixture
def samples(real_data):
    if not (real_data / "raw-samples").is_dir():
        pytest.skip("needs the folder raw-samples under RECNB_DATA")
    return real_data / "raw-samples"


def load(path, **settings):
    return recnb.load(path, min_events=1, **settings)


def sequences(data):
    return data.to_frame().groupby("user", sort=False).item.agg(list)


@pytest.mark.parametrize(
    ("folder", "events", "item", "field", "value"),
    [
        (
            "amazon-2014",
            6908,
            "5555991584",
            "categories",
            ["CDs & Vinyl", "New Age", "Celtic New Age"],
        ),
        ("movielens", 8033, "1", "title", "Toy Story (1995)"),
        ("online-retail", 3053, "85123A", "title", "WHITE HANGING HEART T-LIGHT HOLDER"),
    ],
)
def test_a_folder_of_published_files_loads(samples, folder, events, item, field, value):
    data = load(samples / folder)
    assert len(data.sequences.values) == events
    assert data.catalogue[field][item] == value


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("amazon-2014/reviews_Digital_Music_5.json.gz", "amazon-2014/ratings_Digital_Music.csv"),
        ("amazon-2018/Gift_Cards_5.json.gz", "amazon-2018/Gift_Cards.csv"),
        ("movielens/ratings.dat", "movielens/ratings.csv"),
    ],
)
def test_two_files_of_the_same_events_agree(samples, first, second):
    one, other = load(samples / first), load(samples / second)
    assert one.to_frame().equals(other.to_frame())
    assert one.catalogue.title.equals(other.catalogue.title)


def test_amazon_2018_follows_unisrecs_procedure(samples):
    data = load(samples / "amazon-2018")
    rows = pd.read_csv(samples / "amazon-2018" / "Gift_Cards.csv", header=None)
    assert data.dropped["duplicate rows"] == rows.duplicated().sum() > 0
    assert len(data.sequences.values) + sum(data.dropped.values()) == len(rows)
    item = data.catalogue.dropna().iloc[0]
    assert item.text == f"{item.title}. {' '.join(item.categories)}. {item.brand}."


def test_amazon_2023_joins_on_the_parent(samples):
    data = load(samples / "amazon-2023")
    assert len(data.sequences.values) == 10
    assert data.catalogue.title["B00IX1I3G6"] == "Amazon Reload"


def test_yelps_categories_are_flat_tags_from_which_semid_makes_paths(samples, tmp_path):
    folder = shutil.copytree(samples / "yelp", tmp_path / "yelp", copy_function=shutil.copyfile)
    reviews = folder / "yelp_academic_dataset_review.json"
    reviews.write_bytes(reviews.read_bytes() * 3)
    data = load(folder)
    assert data.catalogue.tags.count() == 63
    assert recnb.index(data, "semid").to_frame().id.str.startswith("<Restaurants>").sum() > 20


def test_released_splits_give_the_prepared_sequences(samples, beauty):
    for folder, whole in [("p5", beauty), ("unisrec", recnb.load("scientific"))]:
        found = sequences(load(samples / folder)).tolist()
        assert found == sequences(whole).tolist()[: len(found)]
    assert load(samples / "unisrec").catalogue.text["B00TNNWMXI"].startswith("eSUN Bronze")


def test_unisrecs_histories_that_were_cut_are_put_together(tmp_path):
    items = [str(number) for number in range(8)]
    rows = [f"0\t{' '.join(items[max(0, end - 2) : end])}\t{items[end]}" for end in range(1, 8)]
    for split, lines in {"train": rows[:5][::-1], "valid": rows[5:6], "test": rows[6:]}.items():
        header = "user_id:token\titem_id_list:token_seq\titem_id:token"
        (tmp_path / f"S.{split}.inter").write_text("\n".join([header, *lines]))
    (tmp_path / "S.user2index").write_text("ann\t0")
    (tmp_path / "S.item2index").write_text("\n".join(f"i{item}\t{item}" for item in items))
    assert sequences(load(tmp_path)).to_dict() == {"ann": [f"i{item}" for item in items]}


def test_recboles_fields_are_those_of_the_prepared_set(samples, beauty):
    catalogue = load(samples / "recbole").catalogue
    assert catalogue.categories.equals(beauty.catalogue.categories[catalogue.index])


def test_online_retails_zipped_sheet_equals_its_csv_export(samples, tmp_path):
    table = pd.read_csv(samples / "online-retail" / "data.csv", encoding="latin-1")
    table["InvoiceDate"] = pd.to_datetime(table.InvoiceDate, format="%m/%d/%Y %H:%M")
    table.to_excel(tmp_path / "sheet.xlsx", index=False)
    with zipfile.ZipFile(tmp_path / "online+retail.zip", "w") as archive:
        archive.write(tmp_path / "sheet.xlsx", "Online Retail.xlsx")
    data = load(tmp_path / "online+retail.zip")
    assert data.to_frame().equals(load(samples / "online-retail").to_frame())
    assert list(data.dropped) == ["no description", "duplicate rows"]


def test_a_metadata_line_is_never_run_as_code(tmp_path):
    (tmp_path / "ratings_X.csv").write_text("u,a,5,1\nu,b,5,2\nu,c,5,3\n")
    marker = tmp_path / "ran"
    line = f"{{'asin': 'a', 'title': open({str(marker)!r}, 'w')}}"
    (tmp_path / "meta_X.json.gz").write_bytes(gzip.compress(line.encode()))
    with pytest.raises(recnb.RecnbError, match=r"line 1 of .*meta_X"):
        load(tmp_path)
    assert not marker.exists()
