"""A stand-in for the Hugging Face Hub on loopback, with the routes that its client uses."""

import base64
import hashlib
import json
import threading
from dataclasses import dataclass, field

import pytest
from flask import Flask, abort, make_response, request
from werkzeug.serving import make_server

TOKEN = "hf_stand_in"


@dataclass
class Repository:
    private: bool = False
    commits: dict = field(default_factory=lambda: {"0" * 40: {".gitattributes": b""}})

    @property
    def head(self):
        return next(reversed(self.commits))

    @property
    def files(self):
        return self.commits[self.head]

    def commit(self, files):
        self.commits[hashlib.sha1(repr((self.head, files)).encode()).hexdigest()] = files


def hub_app(repositories):
    app, large_files = Flask(__name__), {}

    def refuse(status, code=""):
        abort(make_response({"error": code or "Refused"}, status, {"X-Error-Code": code}))

    def is_logged_in():
        return request.headers.get("Authorization") == f"Bearer {TOKEN}"

    def find(owner, name, revision="main"):
        repository = repositories.get(f"{owner}/{name}")
        if repository is None or (repository.private and not is_logged_in()):
            refuse(404 if is_logged_in() else 401, "RepoNotFound")
        commit = repository.head if revision == "main" else revision
        if commit not in repository.commits:
            refuse(404, "RevisionNotFound")
        return repository, commit

    @app.before_request
    def check_token():
        if request.method == "POST" and not is_logged_in():
            refuse(401)

    @app.post("/api/repos/create")
    def create():
        repo = "{organization}/{name}".format(**request.json)
        status = 409 if repo in repositories else 200
        repositories.setdefault(repo, Repository(request.json.get("visibility") == "private"))
        return {"url": request.host_url + repo}, status

    @app.post("/api/validate-yaml")
    def validate_card():
        return {}

    @app.get("/api/models/<owner>/<name>")
    @app.get("/api/models/<owner>/<name>/revision/<revision>")
    def info(owner, name, revision="main"):
        repository, commit = find(owner, name, revision)
        siblings = [{"rfilename": path} for path in repository.commits[commit]]
        facts = {"id": f"{owner}/{name}", "sha": commit, "private": repository.private}
        return facts | {"siblings": siblings}

    @app.get("/api/models/<owner>/<name>/tree/<revision>")
    def tree(owner, name, revision):
        repository, commit = find(owner, name, revision)
        return [
            {"type": "file", "path": path, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
            for path, data in repository.commits[commit].items()
        ]

    @app.get("/<owner>/<name>/resolve/<revision>/<path:path>")
    def download(owner, name, revision, path):
        repository, commit = find(owner, name, revision)
        if (data := repository.commits[commit].get(path)) is None:
            refuse(404, "EntryNotFound")
        return data, {"ETag": f'"{hashlib.sha1(data).hexdigest()}"', "X-Repo-Commit": commit}

    @app.post("/api/models/<owner>/<name>/preupload/main")
    def upload_modes(owner, name):
        def mode(path):
            return "lfs" if path.endswith(".safetensors") else "regular"

        paths = (file["path"] for file in request.json["files"])
        return {"files": [{"path": p, "uploadMode": mode(p), "shouldIgnore": False} for p in paths]}

    @app.post("/<owner>/<name>.git/info/lfs/objects/batch")
    def upload_addresses(owner, name):
        def actions(file):
            return {"actions": {"upload": {"href": f"{request.host_url}lfs/{file['oid']}"}}}

        return {
            "objects": [file | actions(file) for file in request.get_json(force=True)["objects"]]
        }

    @app.put("/lfs/<digest>")
    def upload(digest):
        large_files[digest] = request.get_data()
        return {}

    @app.post("/api/models/<owner>/<name>/commit/main")
    def commit(owner, name):
        repository, _ = find(owner, name)
        files = dict(repository.files)
        for line in map(json.loads, request.get_data().splitlines()):
            match line["key"], line["value"]:
                case "file", {"path": path, "content": content}:
                    files[path] = base64.b64decode(content)
                case "lfsFile", {"path": path, "oid": digest}:
                    files[path] = large_files[digest]
                case "deletedFile", {"path": path}:
                    del files[path]
        repository.commit(files)
        url = f"{request.host_url}{owner}/{name}/commit/{repository.head}"
        return {"commitUrl": url, "commitOid": repository.head}

    return app


@pytest.fixture
def hub(monkeypatch, tmp_path_factory):
    """An empty Hub's repositories. This process and those that it starts know no other Hub."""
    from huggingface_hub import constants, hf_api

    repositories, home = {}, tmp_path_factory.mktemp("huggingface")
    server = make_server("127.0.0.1", 0, hub_app(repositories), threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    url = f"http://127.0.0.1:{server.port}"
    variables = {"HF_ENDPOINT": url, "HF_HOME": home, "HF_HUB_CACHE": home / "hub"}
    variables |= {"HF_TOKEN": TOKEN, "HF_HUB_DISABLE_XET": 1, "HF_HUB_OFFLINE": 0, "no_proxy": "*"}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    # The client has read those variables already.
    settings = {
        "ENDPOINT": url,
        "HUGGINGFACE_CO_URL_TEMPLATE": url + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(home / "hub"),
        "HF_TOKEN_PATH": str(home / "token"),
        "HF_HUB_DISABLE_XET": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
        "HF_HUB_OFFLINE": False,
    }
    for name, value in settings.items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr(hf_api.api, "endpoint", url)
    yield repositories
    server.shutdown()
