"""Files as people save them give the clean file's result, or a message with the cause."""

import pandas as pd
import pytest

import recnb
from recnb.data import prepare, read

ROWS = ["007,NA,2024-01-14", "007,01,2024-01-02", "007,1.0,2024-02-01"]
CLEAN = "\n".join(["user,item,timestamp", *ROWS]) + "\n"
EXPECTED = [["007", "01", "train"], ["007", "NA", "valid"], ["007", "1.0", "test"]]
TABLE = pd.DataFrame([row.split(",") for row in ROWS], columns=["user", "item", "timestamp"])


def events(source, **settings):
    return recnb.load(source, min_events=1, **settings).to_frame().to_numpy().tolist()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", "\r\n  \n", 2),
        CLEAN.replace("\n", "\n,,\n"),
        CLEAN.replace("\n", ",\n"),
        "Orders, 2024\n\n" + CLEAN,
        "Orders,,\n,,\n" + CLEAN,
        CLEAN.replace("user,item,timestamp", "Customer ID,SKU,ORDER_DATE"),
    ],
)
def test_ways_to_save_a_csv_file(tmp_path, text):
    (tmp_path / "log.csv").write_bytes(text.encode())
    assert events(tmp_path / "log.csv") == EXPECTED


@pytest.mark.parametrize(
    "name",
    ["a[1].csv.gz", "a.csv.xz", "a.csv.bz2", "a.csv.zip", "a.parquet", "a.jsonl.gz", "a.xlsx"],
)
def test_formats_keep_keys_as_strings(tmp_path, name):
    path = tmp_path / name
    if "parquet" in name:
        TABLE.to_parquet(path)
    elif "jsonl" in name:
        TABLE.to_json(path, orient="records", lines=True)
    elif "xlsx" in name:
        with pd.ExcelWriter(path) as book:
            pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="About", index=False)
            dated = TABLE.assign(timestamp=pd.to_datetime(TABLE.timestamp))
            dated.to_excel(book, sheet_name="Orders", startrow=2, startcol=1, index=False)
    else:
        TABLE.to_csv(path, index=False)
    assert events(path) == EXPECTED


@pytest.mark.parametrize(
    "form",
    ["%d/%m/%Y", "%m/%d/%Y %H:%M", "%d.%m.%Y", "%Y/%m/%d", "%b %d, %Y", "%d-%b-%Y", "%Y%m%d"],
)
def test_date_spellings_that_have_one_reading(form):
    assert (
        events(TABLE.assign(timestamp=pd.to_datetime(TABLE.timestamp).dt.strftime(form)))
        == EXPECTED
    )


def test_day_and_month_are_never_guessed():
    table = TABLE.assign(timestamp=["03/01/2024", "02/01/2024", "01/02/2024"])
    with pytest.raises(
        recnb.RecnbError, match=r"either way .* '03/01/2024' in data row 1.*date_format"
    ):
        events(table)
    assert events(table, date_format="%d/%m/%Y") == EXPECTED
    assert events(table, date_format="%m/%d/%Y") != EXPECTED


def test_columns_by_option_and_a_date_beside_a_time_of_day():
    table = TABLE.set_axis(["who", "what", "when"], axis="columns")
    assert events(table, user="Who", item="what", time="when") == EXPECTED
    split = TABLE[["user", "item"]].assign(time=["10:00", "9:30", "11:00"], date="2024-01-14")
    assert events(split) == EXPECTED
    assert [row[1] for row in events(TABLE, time=False)] == ["NA", "01", "1.0"]


@pytest.mark.parametrize(
    ("columns", "settings"),
    [
        ({"categories": [["Home", "Pens"]]}, {}),
        ({"Category": "Home > Pens"}, {}),
        ({"category": "Home|Pens"}, {}),
        ({"category": "Home/Pens"}, {"separator": "/"}),
        ({"cat2": "Pens", "cat1": "Home", "cat3": None}, {}),
        ({"Sub-category": "Pens", "Category": "Home"}, {}),
        ({"aisle": "Pens", "floor": "Home"}, {"categories": ["floor", "aisle"]}),
    ],
)
def test_ways_to_give_categories(columns, settings):
    items = pd.DataFrame({"product_id": ["NA"], **columns})
    data = recnb.load(TABLE, items, min_events=1, **settings)
    assert data.catalogue.categories["NA"] == ["Home", "Pens"]


def test_quotes_count_wherever_they_first_appear_and_apostrophes_never_do(tmp_path):
    titles = ["'Tis'", *["Pad"] * 30_000, 'Pen, 12" long\nand blue']
    items = pd.DataFrame({"item": ["01", *range(30_000), "NA"], "title": titles})
    items.to_csv(tmp_path / "items.csv", index=False)
    found = recnb.load(TABLE, tmp_path / "items.csv", min_events=1).catalogue.title
    assert found[["01", "NA"]].tolist() == [titles[0], titles[-1]]


def test_flat_tags_become_a_path_from_common_to_rare():
    items = pd.DataFrame({"item": ["NA", "01", "1.0"], "tags": ["Ink, Gift", "Gift", "Toy"]})
    assert recnb.index(recnb.load(TABLE, items, min_events=1), "semid")["NA"] == "<Gift> <Ink> <1>"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (CLEAN.replace("NA", "é").encode("latin-1"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("NA", "N,A").encode(), "cannot read|no 'user' column"),
        (CLEAN.replace("user,", "user_id,User ID,").replace("007", "7,7").encode(), "both"),
    ],
)
def test_files_that_cannot_be_read_say_why(tmp_path, content, cause):
    (tmp_path / "log.csv").write_bytes(content)
    with pytest.raises(recnb.RecnbError, match=cause):
        events(tmp_path / "log.csv")


@pytest.mark.parametrize(
    ("module", "limit"), [(read, "MAX_BYTES"), (prepare, "MAX_EVENTS"), (prepare, "MAX_ITEMS")]
)
def test_sizes_past_a_limit_are_refused(tmp_path, monkeypatch, module, limit):
    (tmp_path / "log.csv").write_text(CLEAN)
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(recnb.RecnbError, match="the limit is"):
        events(tmp_path / "log.csv")
