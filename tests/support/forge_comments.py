"""Stand-ins for GitHub and GitLab that also take comments and commit statuses, within each one's limits."""

import itertools
import json
import re
from urllib.parse import urlsplit

from tests.support import records
from tests.support.forge import GitHub, GitLab, Refusal


class _Writable:
    """`before_write` holds functions to call just before the next writes are stored, as a racing job would act."""

    def __init__(self, folder):
        super().__init__(folder)
        self.comments, self.statuses, self.writes, self.before_write = [], [], [], []
        self.is_read_only, self.forks = False, set()
        self._ids = itertools.count(1)
        self.RequestHandlerClass = type("Handler", (_WriteRoutes, self.RequestHandlerClass), {})

    def add_comment(self, number, by, body):
        self.comments.append({"id": next(self._ids), "number": number, "by": by, "body": body})
        return self.comments[-1]

    def change_comment(self, method, identity, document):
        found = next((comment for comment in self.comments if comment["id"] == int(identity)), None)
        if found is None:
            return Refusal(404, "Not Found")
        if method == "DELETE":
            return self.comments.remove(found)
        found["body"] = document["body"]
        return found

    def add_status(self, commit, document):
        self.statuses.append({"id": next(self._ids), "sha": commit, **document})
        return self.statuses[-1]

    def status_on(self, commit):
        return next((status for status in reversed(self.statuses) if status["sha"] == commit), None)

    def state_on(self, commit):
        status = self.status_on(commit)
        return status and status["state"].replace("failed", "failure")

    @property
    def comment(self):
        [own] = [comment["body"] for comment in self.comments if comment["by"] == self.login]
        return own


class _WriteRoutes:
    def _write(self):
        forge, path = self.forge, urlsplit(self.path).path
        route = path.replace(forge.repository.replace("/", "%2F"), "7").removeprefix(forge.prefix)
        document = json.loads(self.rfile.read(int(self.headers.get("Content-Length") or 0)) or "{}")
        if route == "/graphql":
            return self.reply(200, {}, {"data": {"viewer": {"login": forge.login}}})
        if forge.is_read_only or self.headers.get("JOB-TOKEN") or not forge.admits(self.headers, route):
            return self.reply(403)
        if forge.before_write:
            forge.before_write.pop(0)()
        forge.writes.append((self.command, route))
        result = forge.write(self.command, route, document)
        if isinstance(result, Refusal):
            return self.reply(result.status, {}, {"message": result.message})
        if result is None:
            return self.send(204, {}, b"")
        return self.reply(201 if self.command == "POST" else 200, {}, result)

    def do_POST(self):  # noqa: N802
        return super().do_POST() if self.path.endswith("/git-upload-pack") else self._write()

    do_PUT = do_PATCH = do_DELETE = _write  # noqa: N815


class WritableGitHub(_Writable, GitHub):
    kind, login, host = "github", "github-actions[bot]", "github.example"

    def described(self, pull):
        described = super().described(pull)
        described["base"]["repo"], described["head"]["repo"] = {"id": 1}, {"id": 2 if pull.number in self.forks else 1}
        return described

    def answer(self, route, query):
        match route.split("/"):
            case ["", "user"]:
                is_app = self.login.endswith("[bot]")
                return Refusal(403, "Resource not accessible by integration") if is_app else self.user(self.login)
            case ["issues", number, "comments"]:
                return [self._comment(comment) for comment in self.comments if comment["number"] == int(number)]
            case ["commits", commit, "status"]:
                return {"statuses": list(filter(None, [self.status_on(commit)]))}
        return super().answer(route, query)

    def write(self, method, route, document):
        if len(document.get("body", "")) > 65536 or len(document.get("description", "")) > 140:
            return Refusal(422, "Validation Failed")
        match method, route.split("/"):
            case "POST", ["issues", number, "comments"]:
                return self._comment(self.add_comment(int(number), self.login, document["body"]))
            case "PATCH" | "DELETE", ["issues", "comments", identity]:
                return self.change_comment(method, identity, document)
            case "POST", ["statuses", commit] if document["state"] in ("error", "failure", "pending", "success"):
                return self.add_status(commit, document)
        return Refusal(404, "Not Found")

    def _comment(self, comment):
        return {"id": comment["id"], "body": comment["body"], "user": self.user(comment["by"])}


class WritableGitLab(_Writable, GitLab):
    kind, login, host = "gitlab", "project_7_bot_1", "gitlab.example"
    head_pipeline = None

    def _described(self, pull):
        projects = {"target_project_id": 7, "source_project_id": 8 if pull.number in self.forks else 7}
        return super()._described(pull) | projects | {"head_pipeline": self.head_pipeline}

    def _notes(self, pull):
        own = [self._note(comment) for comment in self.comments if comment["number"] == pull.number]
        return [*super()._notes(pull), *own]

    def answer(self, route, query):
        match route.split("/"):
            case ["", "api", "v4", "user"]:
                return self._user(self.login)
            case ["repository", "commits", commit, "statuses"]:
                return [status | {"status": status["state"]} for status in filter(None, [self.status_on(commit)])]
        return super().answer(route, query)

    def write(self, method, route, document):
        assert not re.search(r"^/", document.get("body", ""), re.MULTILINE), "GitLab would run this quick action"
        match method, route.split("/"):
            case "POST", ["merge_requests", number, "notes"]:
                return self._note(self.add_comment(int(number), self.login, document["body"]))
            case "PUT" | "DELETE", ["merge_requests", _, "notes", identity]:
                return self.change_comment(method, identity, document)
            case "POST", ["statuses", commit] if document["state"] in ("pending", "running", "success", "failed"):
                if document["state"] == self.state_on(commit) == "pending":
                    return Refusal(400, "Cannot transition status via :enqueue from :pending")
                return self.add_status(commit, document)
        return Refusal(404, "404 Not found")

    def _note(self, comment):
        return {"id": comment["id"], "body": comment["body"], "author": self._user(comment["by"]), "system": False}


def plan_of(forge, pull, stack="network", environment="prod", *changes, **fields):
    """The fields of a plan run at the pull request's head."""
    name = f"{stack} {environment} {pull.head} {changes}"
    return {
        "stack": stack,
        "environment": environment,
        "phase": "plan",
        "repository": f"{forge.host}/{forge.repository}",
        "commit": pull.head,
        "pull_requests": [{"number": pull.number, "author": pull.author, "head_commit": pull.head}],
        "plan": records.plan(name, *changes),
    } | fields
