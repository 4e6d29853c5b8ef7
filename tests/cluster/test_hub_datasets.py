"""`hf://` datasets, from a stand-in for the Hub on loopback."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

import pytest
from huggingface_hub import constants

import analepsis as api
from rl.runs.folder import Run
from stories.corpus import PARTS, Corpus


@pytest.fixture
def hub(monkeypatch, tmp_path_factory):
    """It has one dataset, `ann/tales`, whose `files` and `card` a test fills in."""
    hub = SimpleNamespace(files={}, card={}, downloads=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path, commit = unquote(urlsplit(self.path).path), sha(repr(hub.files))
            file = re.fullmatch(f"/datasets/ann/tales/resolve/{commit}/(.*)", path)
            status, body, error = 200, "", ""
            if file:
                body = hub.files[file[1]]
                hub.downloads += [file[1]] * (self.command == "GET")
            elif re.fullmatch("/api/datasets/ann/tales(/revision/v1)?", path):
                names = [{"rfilename": name} for name in hub.files]
                facts = {"id": "ann/tales", "sha": commit, "siblings": names, "cardData": hub.card}
                body = json.dumps(facts)
            else:
                status, error = 404, "RevisionNotFound" if "/revision/" in path else "RepoNotFound"
            self.send_response(status)
            headers = {"X-Repo-Commit": commit, "ETag": sha(body), "X-Error-Code": error}
            for header in (headers | {"Content-Length": len(body.encode())}).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body.encode() * (self.command == "GET"))

        do_HEAD = do_GET

        def log_message(self, *_): ...

    server, cache = ThreadingHTTPServer(("127.0.0.1", 0), Handler), tmp_path_factory.mktemp("cache")
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
    settings = {"ENDPOINT": url, "HUGGINGFACE_CO_URL_TEMPLATE": template, "HF_HUB_OFFLINE": False}
    for name, value in (settings | {"HF_HUB_DISABLE_IMPLICIT_TOKEN": True}).items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr("cluster.copies.cache_folder", lambda: cache)
    yield hub
    server.shutdown()
    server.server_close()


def sha(text):
    return hashlib.sha1(text.encode()).hexdigest()


def lines(stories):
    return "".join(story.model_dump_json() + "\n" for story in stories)


def parts_of(folder):
    return [getattr(Corpus(folder), part) for part in PARTS]


@pytest.mark.parametrize("uri", ["hf://datasets/ann/tales", "hf://ann/tales@v1/data"])
def test_the_split_is_kept_and_the_files_are_fetched_once(analepsis, hub, stories, tmp_path, uri):
    for story, part in zip(stories, ("train", "validation", "test"), strict=False):
        hub.files[f"data/{part}-00000-of-00001.jsonl"] = lines([story])
    hub.files |= {"README.md": "Tales. Ours.", "load.py": "import os", "cover.png": "x"}
    for out in ("first", "second"):
        assert analepsis("prepare", uri, "--out", tmp_path / out).status == 0
        assert parts_of(tmp_path / out) == [[story] for story in stories[:3]]
    assert len(hub.downloads) == 3


def test_the_card_says_which_files_count(analepsis, hub, stories, tmp_path):
    names = ["long/a-0.jsonl", "long/a-1.jsonl", "long/b.jsonl", "short.jsonl", "all.jsonl"]
    hub.files = {name: lines([story]) for name, story in zip(names, stories, strict=False)}
    splits = [{"split": "train", "path": "long/a-*"}, {"split": "test", "path": ["long/b.jsonl"]}]
    hub.card["configs"] = [
        {"config_name": "long", "data_files": splits},
        {"config_name": "short", "data_files": "short.jsonl"},
    ]
    result = analepsis("annotate", "hf://datasets/ann/tales")
    assert result.refused("subsets long, short", "hf://datasets/ann/tales/long")
    analepsis("prepare", "hf://datasets/ann/tales/long", "--out", tmp_path / "out")
    assert parts_of(tmp_path / "out") == [stories[:2], [], stories[2:3]]
    assert analepsis("annotate", "hf://datasets/ann/tales/all.jsonl").out == lines(stories[4:5])
    hub.card["configs"][1]["default"] = True
    assert analepsis("annotate", "hf://datasets/ann/tales").out == lines(stories[3:4])


@pytest.mark.parametrize(
    ("uri", "words"),
    [
        ("hf://datasets/ann/none", "does not exist, or is private"),
        ("hf://datasets/ann/tales@v2", "no such branch"),
        ("hf://datasets/ann/tales/nowhere", "holds no files"),
        ("hf://datasets/tales", "is not like hf://datasets/owner/name"),
    ],
)
def test_a_wrong_name_is_refused(analepsis, hub, tmp_path, uri, words):
    hub.files["a.txt"] = "Al ran. He fell."
    assert analepsis("train", "--data", uri, "--out", tmp_path / "run").refused(uri, words)


def test_a_run_records_the_uri_and_notices_a_changed_dataset(hub, quick, stories, tmp_path):
    hub.files = {"train.jsonl": lines(stories[:3]), "dev.jsonl": lines(stories[3:4])}
    run = api.train("hf://ann/tales", tmp_path, **quick | {"steps": 1})
    assert Run(run).config().data == "hf://datasets/ann/tales"
    assert parts_of(run / "data") == [stories[:3], stories[3:4], []]
    assert api.train(out=run, resume=True) == run
    hub.files["dev.jsonl"] = lines(stories[4:5])
    with pytest.raises(api.UserError, match="hf://datasets/ann/tales is not the data"):
        api.train(out=run, resume=True)
    hub.files = {}
    assert api.train(out=run, resume=True) == run  # Its own copy is enough.


@pytest.mark.parametrize(("pattern", "count"), [("*.jsonl", 1), ("*/*", 1), ("**/*.jsonl", 3)])
def test_a_star_stays_in_its_folder(analepsis, hub, stories, pattern, count):
    names = ["a.jsonl", "old/b.jsonl", "old/drafts/c.jsonl"]
    hub.files = {name: lines([story]) for name, story in zip(names, stories, strict=False)}
    hub.card["configs"] = [{"config_name": "default", "data_files": pattern}]
    assert len(analepsis("annotate", "hf://datasets/ann/tales").out.splitlines()) == count


@pytest.mark.parametrize("cut", [("HF_HUB_OFFLINE", True), ("ENDPOINT", "http://127.0.0.1:0")])
def test_the_last_download_serves_offline(analepsis, hub, stories, monkeypatch, cut):
    for story in stories[:2]:
        hub.files = {"a.jsonl": lines([story])}
        analepsis("annotate", "hf://datasets/ann/tales")
    monkeypatch.setattr(constants, *cut)
    assert analepsis("annotate", "hf://datasets/ann/tales").out == lines(stories[1:2])
    assert analepsis("annotate", "hf://datasets/ann/other").refused("Cannot download")
