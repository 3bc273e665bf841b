"""The navigation: a row of sections, and a second row for the pages of the current one."""

from dataclasses import dataclass

from django.urls import reverse

from ledger.accounts.permissions import Permission
from ledger.accounts.principals import Principal


@dataclass(frozen=True)
class MenuItem:
    label: str
    route: str
    also: tuple[str, ...] = ()  # prefixes of other paths that belong to it
    needs: Permission = Permission.READ  # it is shown only to those who may open it

    @property
    def url(self) -> str:
        return reverse(self.route)

    def contains(self, path: str) -> bool:
        return path == self.url or path.startswith((f"{self.url}/", *self.also))


# A section's own link leads to the first of its pages that the reader may open.
SECTIONS = {
    "Rollouts": [MenuItem("Rollouts", "rollouts")],
    "Overview": [MenuItem("Overview", "overview")],
    "History": [MenuItem("History", "history", also=("/runs",))],
    "Investigate": [MenuItem("What changed", "investigate"), MenuItem("Incidents", "incidents")],
    "Stacks": [
        MenuItem("All stacks", "stacks"),
        MenuItem("Resources", "resource"),
        MenuItem("Drift", "drift"),
        MenuItem("Outside changes", "outside-changes"),
        MenuItem("Promotion", "promotion"),
    ],
    "Controls": [
        MenuItem("Findings", "findings"),
        MenuItem("Waivers", "waivers"),
        MenuItem("Break-glass", "break-glass-list"),
        MenuItem("Rules", "rules"),
    ],
    "Audit": [
        MenuItem("Exports", "exports", needs=Permission.AUDIT),
        MenuItem("Integrity", "integrity"),
        MenuItem("Redactions", "redactions", needs=Permission.AUDIT),
    ],
    "Awaiting you": [MenuItem("Awaiting you", "awaiting", also=("/plans/",))],
}


@dataclass(frozen=True)
class Tab:
    label: str
    url: str
    is_current: bool


def section_tabs(path: str, reader: Principal) -> list[Tab]:
    return [
        Tab(label, pages[0].url, _any_contains(pages, path))
        for label, pages in _sections_visible_to(reader).items()
        if pages
    ]


def page_tabs(path: str, reader: Principal) -> list[Tab]:
    """Empty in a section of one page."""
    pages = next(
        (pages for pages in _sections_visible_to(reader).values() if len(pages) > 1 and _any_contains(pages, path)), []
    )
    return [Tab(page.label, page.url, page.contains(path)) for page in pages]


def _sections_visible_to(reader: Principal) -> dict[str, list[MenuItem]]:
    return {label: [page for page in pages if reader.may(page.needs)] for label, pages in SECTIONS.items()}


def _any_contains(pages: list[MenuItem], path: str) -> bool:
    return any(page.contains(path) for page in pages)
