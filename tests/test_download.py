"""Downloads, from a server that the test runs on the loopback address."""

import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import recnb
from recnb.data import download
from recnb.data.published import addresses
from recnb.report import published

REVIEWS = gzip.compress(
    "\n".join(
        json.dumps({"reviewerID": user, "asin": item, "overall": 5, "unixReviewTime": time})
        for user in "uvwxy"
        for time, item in enumerate("abcde")
    ).encode()
)
FILES = {
    "reviews_Beauty_5.json.gz": REVIEWS,
    "meta_Beauty.json.gz": gzip.compress(b"{'asin': 'a', 'title': 'Pen &amp; ink'}"),
    "sequential_data.txt": b"".join(b"%d 1 2 3 4 5\n" % user for user in range(1, 6)),
    "datamaps.json": json.dumps(
        {"id2user": dict(enumerate("uvwxy", 1)), "id2item": dict(enumerate("abcde", 1))}
    ).encode(),
    "closed_categories.json": b'{"1": ["Food", "Cafes"], "2": ["17", "Bars"]}',
    "Yelp.item.json": b'{"0": {"title": "Corner", "description": "Cafes, Food"}}',
}


@pytest.fixture
def server(monkeypatch):
    """`answers` overrides a file with a status, a body and the length that is announced."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.rsplit("/", 1)[1]
            server.asked.append(name)
            status, body, length = server.answers.get(name, (200, FILES[name], len(FILES[name])))
            self.send_response(status)
            if length:
                self.send_header("Content-Length", length)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.answers = [], {}
        server.root = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.delenv("RECNB_DATA", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(
            download,
            "addresses",
            lambda name: [f"{server.root}/{a.split('/', 3)[3]}" for a in addresses(name)],
        )
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("name", "title"),
    [("beauty", "Pen & ink"), ("amazon-2014/Beauty", "Pen & ink"), ("yelp", "Corner")],
)
def test_a_set_is_downloaded_once(server, cache, name, title):
    data = recnb.load(name)
    assert data.catalogue.title["a"] == title
    assert "".join(data.to_frame().item) == "abcde" * 5
    assert not published.is_papers(data)
    assert recnb.load(name).digest == data.digest
    (cache / "data" / name / "read" / "events.parquet").write_bytes(b"damaged")
    assert recnb.load(name).digest == data.digest
    assert len(server.asked) == len(addresses(name))


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((404, b"", 0), "404"),
        ((200, REVIEWS[:50], len(REVIEWS)), "only 50 of"),
        ((200, REVIEWS[:50], None), "ended before"),
        ((200, b"\n<!DOCTYPE html><p>Sign in</p>", None), "a web page"),
    ],
)
def test_a_bad_answer_names_the_address_and_the_place_and_is_not_kept(server, cache, answer, cause):
    server.answers["reviews_Beauty_5.json.gz"] = answer
    with pytest.raises(recnb.RecnbError, match=cause) as error:
        recnb.load("beauty")
    place = cache / "data" / "beauty" / "reviews_Beauty_5.json.gz"
    assert f"{server.root}/data/amazon" in str(error.value)
    assert str(error.value).endswith(str(place))
    assert {path.name for path in place.parent.iterdir()} <= {"lock"}
    place.write_bytes(REVIEWS)
    assert len(recnb.load("beauty").users) == 5
