"""A stand-in for GitHub's artifacts: their REST API, and the service that actions/upload-artifact writes to."""

import io
import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from tests.support.forge_comments import WritableGitHub

REPOSITORY_ID = 74


@dataclass
class Artifact:
    name: str
    run_id: int
    files: dict
    head_repository_id: int = REPOSITORY_ID
    expired: bool = False


class GitHubWithArtifacts(WritableGitHub):
    """A run is a push to main, unless `runs` says otherwise."""

    def __init__(self, folder):
        super().__init__(folder)
        self.artifacts, self.runs, self.uploads_fail = {}, {}, False
        self.RequestHandlerClass = type("Handler", (_ArtifactRoutes, self.RequestHandlerClass), {})

    def add(self, name, run_id, files, **fields):
        number = next(self._ids)
        self.artifacts[number] = Artifact(name, run_id, files, **fields)
        return number

    def names(self, prefix=""):
        return [artifact.name for artifact in self.artifacts.values() if artifact.name.startswith(prefix)]

    def upload(self, name, run_id, path, overwrite):
        """Returns the status and the id. Names are unique within a run, and hidden files are left out."""
        paths = [path] if path.is_file() else [file for file in path.rglob("[!.]*") if file.is_file()]
        if not paths:
            return 200, ""
        same = [number for number, old in self.artifacts.items() if (old.name, old.run_id) == (name, run_id)]
        if self.uploads_fail or (same and not overwrite):
            return 409, ""
        for number in same:
            del self.artifacts[number]
        return 200, self.add(name, run_id, {file.name: file.read_bytes() for file in paths})

    def answer(self, route, query):
        match route.split("/"):
            case ["actions", "runs", run_id]:
                return {"event": "push", "head_branch": "main", "head_sha": "on-main"} | self.runs.get(int(run_id), {})
            case ["compare", "heads", *branch]:
                return {"status": "diverged" if branch[-1].endswith("...elsewhere") else "behind"}
        return super().answer(route, query)


class _ArtifactRoutes:
    def do_GET(self):  # noqa: N802
        address = urlsplit(self.path)
        route, query = address.path.removeprefix(self.forge.prefix), dict(parse_qsl(address.query))
        match route.split("/"):
            case ["", "storage", number]:
                return self._download(self.forge.artifacts[int(number)])
            case ["actions", "artifacts", number, "zip"]:
                return self._admitted(route) and self.reply(302, {"Location": f"{self.forge.url}/storage/{number}"})
            case ["actions", "artifacts"]:
                return self._admitted(route) and self._list(query, lambda it: query.get("name", it.name) == it.name)
            case ["actions", "runs", run_id, "artifacts"]:
                return self._admitted(route) and self._list(query, lambda it: it.run_id == int(run_id))
        return super().do_GET()

    def do_DELETE(self):  # noqa: N802
        if "/artifacts/" not in self.path:
            super().do_DELETE()
        elif self._admitted(self.path):
            self.reply(200 if self.forge.artifacts.pop(int(self.path.rpartition("/")[2]), None) else 404)

    def do_POST(self):  # noqa: N802
        if self.path != "/upload":
            return super().do_POST()
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        status, number = self.forge.upload(form["name"], int(form["run"]), Path(form["path"]), "overwrite" in form)
        return self.send(status, {}, str(number).encode())

    def _admitted(self, route):
        self.forge.requests.append(route)
        return self.forge.admits(self.headers, route) or self.reply(403)

    def _list(self, query, is_wanted):
        size, page = int(query["per_page"]), int(query["page"])
        found = [(number, artifact) for number, artifact in self.forge.artifacts.items() if is_wanted(artifact)][::-1]
        documents = [
            {
                "id": number,
                "name": artifact.name,
                "expired": artifact.expired,
                "workflow_run": {
                    "id": artifact.run_id,
                    "repository_id": REPOSITORY_ID,
                    "head_repository_id": artifact.head_repository_id,
                },
            }
            for number, artifact in found[(page - 1) * size : page * size]
        ]
        self.send(200, {}, json.dumps({"total_count": len(found), "artifacts": documents}).encode())

    def _download(self, artifact):
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as contents:
            for name, data in artifact.files.items():
                contents.writestr(name, data)
        # The storage service refuses a request that carries GitHub's token.
        self.send(401 if self.headers["Authorization"] else 200, {}, archive.getvalue())
