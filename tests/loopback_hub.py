"""A stand-in for the Hub on loopback, with just the endpoints that the real client calls, and injected faults."""

import base64
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_writer"
READ_TOKEN = "hf_reader"
REPO = r"(?P<repo>[^/]+/[^/]+)"
DATE = "2020-12-17T00:00:00.000Z"


def is_large(name):
    return name.endswith(".safetensors") or name == "tokenizer.json"


def object_id(name, content):
    if is_large(name):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


@dataclass
class Repo:
    private: bool = False
    commits: dict = field(default_factory=dict)
    head: str = ""

    def commit(self, files, sha=None):
        self.head = sha or hashlib.sha1(repr((id(self), len(self.commits))).encode()).hexdigest()
        self.commits[self.head] = files
        return self.head

    @property
    def files(self):
        return self.commits[self.head]


class Refusal(Exception):
    pass


class Hub(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.collections, self.blobs, self.log = {}, {}, {}, []
        self.fault = lambda method, path: None  # gives a status to answer with, or "cut"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def add(self, name, files, private=False, sha=None):
        repo = self.repos.setdefault(name, Repo(private))
        return repo.commit(files, sha)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self, content, status=200, headers=None):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def dispatch(self):
        self.hub, path = self.server, unquote(urlsplit(self.path).path)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        self.hub.log.append((self.command, path))
        if (fault := self.hub.fault(self.command, path)) == "cut":
            self.close_connection = True
            return
        if fault == 503:  # as a proxy in front of the Hub would
            return self.answer(b"<html>Service Unavailable</html>", fault, {"Retry-After": 0})
        try:
            if fault:
                raise Refusal(fault, "")
            if (
                self.command not in ("GET", "HEAD")
                and self.token != TOKEN
                and not path.startswith(("/blob", "/api/val"))
            ):
                raise Refusal(403 if self.token == READ_TOKEN else 401, "")
            for method, pattern, action in ROUTES:
                if self.command in method and (match := re.fullmatch(pattern, path)):
                    return action(self, **match.groupdict())
            raise Refusal(404, "RepoNotFound")
        except Refusal as refusal:
            self.answer({"error": "refused"}, refusal.args[0], {"X-Error-Code": refusal.args[1], "Retry-After": 0})

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = dispatch

    def find(self, name, revision=None):
        repo = self.hub.repos.get(name)
        if repo is None or (repo.private and self.token not in (TOKEN, READ_TOKEN)):
            raise Refusal(404, "RepoNotFound")
        sha = repo.head if revision in (None, "main") else revision
        if sha not in repo.commits:
            raise Refusal(404, "RevisionNotFound")
        return repo, sha, repo.commits[sha]

    def whoami(self):
        if self.token not in (TOKEN, READ_TOKEN):
            raise Refusal(401, "")
        self.answer({"name": "org", "type": "user"})

    def create(self):
        asked = json.loads(self.body)
        name = f"{asked['organization']}/{asked['name']}"
        exists = name in self.hub.repos
        if not exists:
            self.hub.add(name, {}, private=bool(asked.get("private")) or asked.get("visibility") == "private")
        self.answer({"url": f"{self.hub.url}/{name}"}, 409 if exists else 200)

    def settings(self, repo):
        asked = json.loads(self.body)
        self.find(repo)[0].private = bool(asked.get("private")) or asked.get("visibility") == "private"
        self.answer({})

    def info(self, repo, revision=None):
        found, sha, files = self.find(repo, revision)
        config = {"model_type": json.loads(files.get("config.json", "{}")).get("model_type")}
        siblings = [{"rfilename": name} for name in files]
        self.answer({"id": repo, "sha": sha, "private": found.private, "siblings": siblings, "config": config})

    def tree(self, repo, revision, folder):
        files = self.find(repo, revision)[2]
        if folder:
            raise Refusal(404, "EntryNotFound")
        self.answer(
            [
                {"type": "file", "path": name, "size": len(file), "oid": object_id(name, file)}
                for name, file in files.items()
            ]
        )

    def resolve(self, repo, revision, name):
        _, sha, files = self.find(repo, revision)
        if name not in files:
            return self.answer({}, 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": sha})
        self.answer(files[name], headers={"X-Repo-Commit": sha, "ETag": f'"{object_id(name, files[name])}"'})

    def preupload(self, repo):
        files, names = self.find(repo)[2], [file["path"] for file in json.loads(self.body)["files"]]
        modes = [
            {"path": name, "uploadMode": "lfs" if is_large(name) else "regular", "shouldIgnore": False}
            | ({"oid": object_id(name, files[name])} if name in files else {})
            for name in names
        ]
        self.answer({"files": modes})

    def batch(self, repo):
        objects = json.loads(self.body)["objects"]
        for wanted in objects:
            if wanted["oid"] not in self.hub.blobs:
                wanted["actions"] = {"upload": {"href": f"{self.hub.url}/blob/{wanted['oid']}"}}
        self.answer({"transfer": "basic", "objects": objects})

    def store(self, oid):
        self.hub.blobs[oid] = self.body
        self.answer({})

    def xet_token(self, repo):
        self.answer({"casUrl": f"{self.hub.url}/xet", "accessToken": self.token, "exp": 2**32})

    def commit(self, repo):
        files = dict(self.find(repo)[2])
        for line in map(json.loads, self.body.splitlines()):
            kind, value = line["key"], line["value"]
            if kind == "deletedFile":
                del files[value["path"]]
            elif kind != "header":
                files[value["path"]] = (
                    base64.b64decode(value["content"]) if kind == "file" else self.hub.blobs[value["oid"]]
                )
        sha = self.hub.add(repo, files)
        self.answer({"commitOid": sha, "commitUrl": f"{self.hub.url}/{repo}/commit/{sha}"})

    def create_collection(self):
        asked = json.loads(self.body)
        slug = f"{asked['namespace']}/{asked['title']}-1"
        if slug in self.hub.collections:
            return self.answer({"slug": slug}, 409)
        described = {"owner": {}, "lastUpdated": DATE, "position": 0, "theme": "blue", "upvotes": 0, "items": []}
        self.hub.collections[slug] = asked | described | {"slug": slug}
        self.answer(self.hub.collections[slug])

    def collection(self, repo):
        collection = self.hub.collections[repo]
        if self.command == "PATCH":
            collection.update(json.loads(self.body))
        self.answer({"data": collection} if self.command == "PATCH" else collection)

    def add_item(self, repo):
        items = self.hub.collections[repo]["items"]
        items.append(json.loads(self.body)["item"] | {"_id": str(len(items)), "position": len(items)})
        self.answer(self.hub.collections[repo])


ROUTES = [
    ("GET", "/api/whoami-v2", Handler.whoami),
    ("POST", "/api/repos/create", Handler.create),
    ("POST", "/api/validate-yaml", lambda handler: handler.answer({})),
    ("PUT", f"/api/models/{REPO}/settings", Handler.settings),
    ("GET", f"/api/models/{REPO}(?:/revision/(?P<revision>.+))?", Handler.info),
    ("GET", f"/api/models/{REPO}/tree/(?P<revision>[^/]+)(?P<folder>.*)", Handler.tree),
    ("GET HEAD", f"/{REPO}/resolve/(?P<revision>[^/]+)/(?P<name>.+)", Handler.resolve),
    ("POST", f"/api/models/{REPO}/preupload/main", Handler.preupload),
    ("POST", rf"/{REPO}\.git/info/lfs/objects/batch", Handler.batch),
    ("PUT", "/blob/(?P<oid>.+)", Handler.store),
    ("GET", f"/api/models/{REPO}/xet-write-token/main", Handler.xet_token),
    ("POST", "/xet/v1/xorbs/.+", lambda handler: handler.answer({"was_inserted": True})),
    ("POST", "/xet(?:/v1)?/shards", lambda handler: handler.answer({"result": 1})),
    ("POST", f"/api/models/{REPO}/commit/main", Handler.commit),
    ("POST", "/api/collections", Handler.create_collection),
    ("GET PATCH", f"/api/collections/{REPO}", Handler.collection),
    ("POST", f"/api/collections/{REPO}/items", Handler.add_item),
]
