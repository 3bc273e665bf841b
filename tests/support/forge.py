"""A stand-in for GitHub and GitLab on this machine: one repository, told in either forge's terms.

`open` makes a pull request of made-up commits. `push` and `propose` make real ones, in a git repository:

    forge.push("alice", {"network/main.tf": "..."})
    pull = forge.propose("alice", {"network/main.tf": "..."})
    pull.review("bob")
    job = forge.on_push(pull.merge("squash"))  # or forge.on_pull_request(pull), or forge.on_queue(pull)
    forge.check_out(job, client.folder)
    client("run", "--", "tofu", "plan", **job)
"""

import base64
import gzip
import hashlib
import json
import os
import re
import subprocess
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.support.git_repository import FORGE, GitRepository, address_of
from tests.support.stand_ins import StandIn

FORGE_TOKEN = "forge-CANARY-91c2"


def sha(name):
    return hashlib.sha1(name.encode()).hexdigest()


def now():
    return datetime.now(UTC).isoformat()


@dataclass
class Pull:
    number: int
    author: str
    state: str = "open"
    base: str = "main"
    commits: list = field(default_factory=list)
    reviews: list = field(default_factory=list)
    landed: list = field(default_factory=list)  # the commits that its merge put on the base branch
    merged_at: str | None = None
    title: str | None = None
    branch: str | None = None
    description: str | None = None

    def __post_init__(self):
        self.title, self.branch = self.title or f"Change {self.number}", self.branch or f"change-{self.number}"

    @property
    def head(self):
        return self.commits[-1]["sha"]

    @property
    def trial(self):
        return sha(f"trial {self.head}")

    def push(self, author, committer=None, parents=1, at=None):
        name = sha(f"{self.number}/{len(self.commits)}")
        commit = {
            "sha": name,
            "author": author,
            "committer": committer or author,
            "parents": [sha(str(parent)) for parent in range(parents)],
        }
        self.commits.append({**commit, "at": at or now()})
        return name

    def review(self, by, state="APPROVED", at=None, body=""):
        """In GitHub's words."""
        review = {"id": len(self.reviews) + 1, "by": by, "state": state, "commit": self.head, "body": body}
        self.reviews.append({**review, "at": at or now()})
        return self.reviews[-1]

    def merge(self, how="squash"):
        """Gives the commits that land, oldest first."""
        own = [commit["sha"] for commit in self.commits]
        landed = {"squash": [], "merge": own, "rebase": [sha(f"rebased {commit}") for commit in own[1:]]}[how]
        return self.land([*landed, sha(f"{how} {self.number}")])

    def land(self, commits, at=None):
        self.state, self.landed, self.merged_at = "merged", commits, at or now()
        return commits


@dataclass
class GitPull(Pull):
    """Its commits are real."""

    git: GitRepository | None = None
    _trials: dict = field(default_factory=dict)

    @property
    def trial(self):
        """Made again when either branch has moved."""
        parents = self.git.tip(self.base), self.head
        if parents not in self._trials:
            merge = self.git.commit(self.git.merged_tree(*parents), parents, self.author, FORGE, "Trial merge")
            self._trials[parents] = self.git.move(f"refs/pull/{self.number}/merge", merge)
        return self._trials[parents]

    def push(self, author, files, committer=None, message="Work", at=None):
        parent = self.git.tip(self.branch) or self.git.tip(self.base)
        commit = self.git.commit(self.git.tree_with(parent, files), [parent], author, committer, message, at)
        return self.moved_to(commit)

    def update_branch(self, by, files=None):
        """Merges the target branch in. `files` are edits inside the merge."""
        parents = self.head, self.git.tip(self.base)
        tree = self.git.tree_with(self.git.merged_tree(*parents), files or {})
        return self.moved_to(self.git.commit(tree, parents, by, message=f"Merge branch '{self.base}' into work"))

    def moved_to(self, head):
        self.git.move(self.branch, self.git.move(f"refs/pull/{self.number}/head", head))
        self.commits = [self.git.commits[commit] for commit in self.git.between(self.git.tip(self.base), head)]
        return head

    def merge(self, how="squash", by=None, at=None):
        """Gives the commits that land, oldest first."""
        before = self.git.tip(self.base)
        return self.land(self.git.between(before, self.git.move(self.base, self.onto(before, how, by, at))), at)

    def onto(self, tip, how, by=None, at=None):
        """The commit that merging it there leaves at the top."""
        git = self.git
        if how == "rebase":
            for commit in (commit for commit in self.commits if len(commit["parents"]) == 1):
                tree = git.tree_with(tip, git.changed_files(commit["sha"]))
                tip = git.commit(tree, [tip], commit["author"], by or self.author, "Rebased work", at)
            return tip
        parents, author = {"squash": ([tip], self.author), "merge": ([tip, self.head], by or self.author)}[how]
        return git.commit(git.merged_tree(tip, self.head), parents, author, FORGE, f"{self.title} (#{self.number})", at)


class Forge(StandIn):
    """`answers` holds fixed answers by route, and `upsets` (status, headers) to give first, once each."""

    def __init__(self, folder, repository="acme/infra"):
        self.folder, self.repository = folder, repository
        self.pulls, self.answers, self.upsets, self.denied, self.requests = {}, {}, [], [], []
        self.page_size = 100
        self.ids = {}  # by login, for a test that renames somebody
        self.permissions = {}  # by login: "write", which is the default, "read" or "none"
        self.counted = 0  # the requests that count against GitHub's rate limit
        self.queue = {}  # by a pull request's number: the queue's commits before it and with it
        super().__init__(type("Handler", (_Handler,), {"forge": self}))

    def open(self, number, author, at=None, **fields):
        self.pulls[number] = Pull(number, author, **fields)
        self.pulls[number].push(author, at=at)
        return self.pulls[number]

    @cached_property
    def git(self):
        return GitRepository(self.folder / "hosted" / f"{self.repository}.git")

    def push(self, author, files, branch="main", message="Work", at=None):
        """Straight to the branch. Gives the push's commits, as `merge` does."""
        parent = self.git.tip(branch) or self.git.tip()
        commit = self.git.commit(
            self.git.tree_with(parent, files), [parent] if parent else [], author, None, message, at
        )
        return [self.git.move(branch, commit)]

    def propose(self, author, files=None, **fields):
        """With no files, of what its `branch` has already, as a release branch's is."""
        number = max(self.pulls, default=0) + 1
        pull = self.pulls[number] = GitPull(number, author, git=self.git, **fields)
        pull.push(author, files) if files else pull.moved_to(self.git.tip(pull.branch))
        return pull

    def enqueue(self, pull, how="squash"):
        before = next((commits[1] for commits in reversed(self.queue.values())), self.git.tip(pull.base))
        self.queue[pull.number] = before, pull.onto(before, how)
        self.git.move(self.queue_ref(pull.number), self.queue[pull.number][1])

    def queue_ref(self, number):
        return f"refs/heads/gh-readonly-queue/{self.pulls[number].base}/pr-{number}-{self.queue[number][0]}"

    def merge_queue(self):
        """Lands all that is queued in one push, and gives its commits."""
        pushed = []
        for number, (before, after) in self.queue.items():
            pull = self.pulls[number]
            pushed += pull.land(self.git.between(before, self.git.move(pull.base, after)))
        self.queue = {}
        return pushed

    def check_out(self, job, folder, depth=1):
        return self.git.check_out(job.get("GITHUB_SHA") or job["CI_COMMIT_SHA"], folder, depth)

    @property
    def real_commits(self):
        return self.git.commits if "git" in vars(self) else {}

    def merged_into(self, branch):
        return [pull for pull in self.pulls.values() if pull.base == branch and pull.landed]

    def id_of(self, login):
        return self.ids.get(login) or int(sha(login)[:6], 16)

    def with_commit(self, commit):
        return [pull for pull in self.pulls.values() if commit in (*pull.landed, *(own["sha"] for own in pull.commits))]


@dataclass
class Refusal:
    status: int
    message: str


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        forge, address = self.forge, urlsplit(self.path)
        if address.path.endswith("/info/refs"):
            return self.serve_git("--advertise-refs")
        route = address.path.replace(forge.repository.replace("/", "%2F"), "7").removeprefix(forge.prefix)
        forge.requests.append(route)
        if forge.upsets:
            return self.reply(*forge.upsets.pop(0))
        if not forge.admits(self.headers, route) or any(re.search(denied, route) for denied in forge.denied):
            return self.reply(403)
        query = dict(parse_qsl(address.query))
        found = forge.answers[route] if route in forge.answers else forge.answer(route, query)
        if isinstance(found, Refusal):
            return self.reply(found.status, {}, {"message": found.message})
        if not isinstance(found, list):
            return self.reply(404 if found is None else 200, {}, found)
        page = int(query.get("page", 1))
        size = min(forge.page_size, int(query.get("per_page", 20)))
        following = f"{forge.url}{address.path}?{urlencode({**query, 'page': page + 1})}"
        headers = forge.paging(following, page + 1) if found[page * size :] else {}
        return self.reply(200, headers, found[(page - 1) * size : page * size])

    def do_POST(self):
        sent = self.rfile.read(int(self.headers["Content-Length"]))
        self.serve_git(stdin=gzip.decompress(sent) if self.headers.get("Content-Encoding") else sent)

    def serve_git(self, *options, stdin=b""):
        """Version 2 of git's protocol over HTTP, for a private repository."""
        credentials = base64.b64encode(f"x-access-token:{FORGE_TOKEN}".encode()).decode()
        if self.headers.get_all("Authorization") != [f"Basic {credentials}"]:
            return self.send(401, {"WWW-Authenticate": "Basic"}, b"")
        command = ["git", "upload-pack", "--stateless-rpc", *options, self.forge.git.folder]
        body = subprocess.check_output(command, input=stdin, env={**os.environ, "GIT_PROTOCOL": "version=2"})
        kind = "advertisement" if options else "result"
        return self.send(200, {"Content-Type": f"application/x-git-upload-pack-{kind}"}, body)

    def reply(self, status, headers=None, document=None):
        """As on GitHub, an ETag holds only for the token that it was given to, and a 304 is not counted."""
        body = json.dumps(document or ([] if status == 200 else {"message": "No"})).encode()
        links = headers if self.forge.page_size < 100 else None  # no real forge cuts a page shorter than was asked
        etag = f'W/"{sha(str([self.headers.get("Authorization"), body, links]))}"'
        if status == 200 and self.headers.get("If-None-Match") == etag:
            return self.send(304, {"ETag": etag}, b"")
        self.forge.counted += 1
        return self.send(status, {**(headers or {}), **({"ETag": etag} if status == 200 else {})}, body)

    def send(self, status, headers, body):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class GitHub(Forge):
    """A person with an @ in their name has no account."""

    @property
    def prefix(self):
        return f"/repos/{self.repository}/"

    def job(self, commit, event=None, run_id=1, ref="refs/heads/main", name="push"):
        """The variables of a job."""
        path = self.folder / f"event-{sha(json.dumps([commit, event]))}.json"
        path.write_text(json.dumps(event or {}))
        return {
            "GITHUB_ACTIONS": "true",
            "GITHUB_SERVER_URL": "https://github.example",
            "GITHUB_API_URL": self.url,
            "GITHUB_REPOSITORY": self.repository,
            "GITHUB_TOKEN": FORGE_TOKEN,
            "GITHUB_EVENT_PATH": str(path),
            "GITHUB_EVENT_NAME": name,
            "GITHUB_SHA": commit,
            "GITHUB_REF": ref,
            "GITHUB_RUN_ID": str(run_id),
            "GITHUB_ACTOR": "bob",
            "RUNNER_NAME": "runner 2",
        }

    def on_pull_request(self, pull, run_id=None):
        event = {"pull_request": self.described(pull)}
        job = self.job(pull.trial, event, run_id or pull.number, f"refs/pull/{pull.number}/merge", "pull_request")
        return {**job, "GITHUB_BASE_REF": pull.base, "GITHUB_HEAD_REF": pull.branch}

    def on_queue(self, pull, run_id=None):
        ref, (before, commit) = self.queue_ref(pull.number), self.queue[pull.number]
        event = {"merge_group": {"head_ref": ref, "head_sha": commit, "base_sha": before}}
        return self.job(commit, event, run_id or 1000 + pull.number, ref, "merge_group")

    def on_dispatch(self, branch="main", run_id=1):
        return self.job(self.git.tip(branch), run_id=run_id, ref=f"refs/heads/{branch}", name="workflow_dispatch")

    def on_push(self, commits, **options):
        return self.job(commits[-1], {"commits": [{"id": commit} for commit in commits]}, **options)

    def admits(self, headers, route):
        """Each job may have a token of its own, which begins alike. A later version has no `merge_commit_sha`."""
        is_pinned = headers.get("X-GitHub-Api-Version") == "2022-11-28"
        return is_pinned and headers.get("Authorization", "").startswith(f"Bearer {FORGE_TOKEN}")

    def paging(self, url, page):
        return {"Link": f'<{self.url}/first>; rel="first", <{url}>; rel="next"'}

    def answer(self, route, query):
        match route.split("/"):
            case ["commits", commit, *_] if self.real_commits and commit not in self.real_commits:
                return Refusal(422, f"No commit found for SHA: {commit}")
            case ["commits", commit, "pulls"]:
                return [self.described(pull) for pull in self._listed_for(commit)]
            case ["collaborators", login, "permission"]:
                return {"permission": self.permissions.get(login, "write")}
            case ["pulls"]:
                return [self.described(pull) for pull in self.merged_into(query["base"])]
            case ["pulls", number]:
                return self.described(self.pulls[int(number)]) if int(number) in self.pulls else None
            case ["pulls", number, "commits"]:
                return [self._commit(commit) for commit in self.pulls[int(number)].commits[:250]]
            case ["pulls", number, "reviews"]:
                return [self._review(review) for review in self.pulls[int(number)].reviews]
            case ["actions", "runs", _, "approvals"]:
                return []
        return self._from_git(route, query) if self.real_commits else None

    def _from_git(self, route, query):
        match route.split("/"):
            case ["commits", commit] if commit in self.real_commits:
                return self._commit(self.real_commits[commit])
            case ["commits"] if query["sha"] in self.real_commits:
                return [self._commit(self.real_commits[query["sha"]])]
            case ["compare", span]:
                return {"commits": [{"sha": commit} for commit in self.git.between(*span.split("..."))]}
            case ["git", "matching-refs", *prefix]:
                refs = {self.queue_ref(number): commits[1] for number, commits in self.queue.items()}
                matching = (ref for ref in refs if ref.startswith("/".join(["refs", *prefix])))
                return [{"ref": ref, "object": {"sha": refs[ref]}} for ref in matching]
        return None

    def _listed_for(self, commit):
        """For a commit on the default branch, only the pull request that introduced it."""
        holding = self.with_commit(commit)
        merged = sorted((pull for pull in holding if pull.landed), key=lambda pull: pull.merged_at)
        is_on_main = self.real_commits and self.git("branch", "--list", "main", "--contains", commit)
        return merged[:1] if is_on_main else holding

    def described(self, pull):
        return {
            "number": pull.number,
            "title": pull.title,
            "body": pull.description,
            "html_url": f"https://github.example/{self.repository}/pull/{pull.number}",
            "user": self.user(pull.author),
            "state": "open" if pull.state == "open" else "closed",
            "merged_at": pull.merged_at,
            "merge_commit_sha": pull.landed[-1] if pull.landed else pull.trial,
            "head": {"sha": pull.head, "ref": pull.branch},
            "base": {"ref": pull.base},
        }

    def user(self, login):
        return {"login": login, "id": self.id_of(login), "type": "Bot" if login.endswith("[bot]") else "User"}

    def _commit(self, commit):
        people = {role: commit[role] for role in ("author", "committer")}
        return {
            "sha": commit["sha"],
            "parents": [{"sha": parent} for parent in commit["parents"]],
            "commit": {role: {"email": name if "@" in name else "x@acme.example"} for role, name in people.items()},
            **{role: None if "@" in name else self.user(name) for role, name in people.items()},
        }

    def _review(self, review):
        said = {name: review[name] for name in ("id", "state", "body")}
        return {**said, "user": self.user(review["by"]), "submitted_at": review["at"], "commit_id": review["commit"]}


class GitLab(Forge):
    """A person's full name is their account's, capitalized, with Smith after it."""

    prefix = "/api/v4/projects/7/"
    _LEVELS = {"write": 30, "read": 20, "none": None}
    _NOTES = {
        "APPROVED": "approved this merge request",
        "DISMISSED": "unapproved this merge request",
        "CHANGES_REQUESTED": "requested changes",
    }

    def job(self, commit, **variables):
        return {
            "GITLAB_CI": "true",
            "CI_API_V4_URL": f"{self.url}/api/v4",
            "CI_PROJECT_URL": f"https://gitlab.example/{self.repository}",
            "CI_PROJECT_ID": "7",
            "CI_PIPELINE_ID": "1",
            "CI_JOB_ID": "50",
            "CI_JOB_TOKEN": "job-token",
            "CI_COMMIT_SHA": commit,
            "CI_COMMIT_REF_NAME": "main",
            "GITLAB_TOKEN": FORGE_TOKEN,
            "GITLAB_USER_LOGIN": "bob",
            **variables,
        }

    def on_pull_request(self, pull):
        named = {"CI_MERGE_REQUEST_IID": str(pull.number), "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": pull.base}
        return self.job(pull.head, CI_PIPELINE_SOURCE="merge_request_event", **named)

    def on_push(self, commits):
        self.answers["repository/commits"] = [{"id": commit} for commit in reversed(commits)]
        return self.job(commits[-1], CI_COMMIT_BEFORE_SHA=sha("before"), CI_PIPELINE_SOURCE="push")

    def admits(self, headers, route):
        open_to_jobs = re.search(r"merge_requests(/\d+(/notes)?)?$", route)
        return headers.get("PRIVATE-TOKEN") == FORGE_TOKEN or (headers.get("JOB-TOKEN") == "job-token" and open_to_jobs)

    def paging(self, url, page):
        return {"X-Next-Page": page}

    def answer(self, route, query):
        match route.split("/"):
            case ["repository", "commits", commit, *_] if self.real_commits and commit not in self.real_commits:
                return Refusal(404, "404 Commit Not Found")
            case ["members", "all", identity]:
                levels = {self.id_of(login): self._LEVELS[word] for login, word in self.permissions.items()}
                level = levels.get(int(identity), self._LEVELS["write"])
                return {"access_level": level} if level else None
            case ["merge_requests"]:
                return [self._described(pull) for pull in self.merged_into(query["target_branch"])]
            case ["repository", "commits", commit, "merge_requests"]:
                return [self._described(pull) for pull in self.with_commit(commit)]
            case ["merge_requests", number]:
                return self._described(self.pulls[int(number)])
            case ["merge_requests", number, detail]:
                return getattr(self, f"_{detail}")(self.pulls[int(number)])
        return None

    def _described(self, pull):
        return {
            "iid": pull.number,
            "title": pull.title,
            "merged_at": pull.merged_at,
            "description": pull.description,
            "source_branch": pull.branch,
            "web_url": f"https://gitlab.example/{self.repository}/-/merge_requests/{pull.number}",
            "author": self._user(pull.author),
            "state": "opened" if pull.state == "open" else pull.state,
            "sha": pull.head,
            "merge_commit_sha": pull.landed[-1] if pull.landed else None,
            "target_branch": pull.base,
        }

    def _commits(self, pull):
        return [
            {
                "id": commit["sha"],
                "parent_ids": [],
                "title": "Merge branch 'main' into work" if len(commit["parents"]) > 1 else "Work",
                **{f"{role}_name": self._user(commit[role])["name"] for role in ("author", "committer")},
                **{f"{role}_email": address_of(commit[role]) for role in ("author", "committer")},
            }
            for commit in reversed(pull.commits)
        ]

    def _versions(self, pull):
        return [{"head_commit_sha": commit["sha"], "created_at": commit["at"]} for commit in reversed(pull.commits)]

    def _approvals(self, pull):
        last = {review["by"]: review for review in pull.reviews if review["state"] in self._NOTES}
        standing = [by for by, review in last.items() if review["state"] == "APPROVED" and not review.get("reset")]
        return {"approved_by": [{"user": self._user(by)} for by in standing]}

    def _notes(self, pull):
        pushes = [(it["committer"], it["at"], "added 1 commit", True) for it in pull.commits]
        reviews = [
            (it["by"], it["at"], self._NOTES.get(it["state"], it["body"]), it["state"] in self._NOTES)
            for it in pull.reviews
        ]
        return [
            {"author": self._user(by), "created_at": at, "body": body, "system": system}
            for by, at, body, system in (*pushes, *reviews)
            if "@" not in by
        ]

    def _user(self, account):
        return {"id": self.id_of(account), "username": account, "name": f"{account.capitalize()} Smith"}
