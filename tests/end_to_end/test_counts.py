"""Follows every number that is a link to its list, and counts the rows. The links are found in the demo's pages."""

from collections import deque
from urllib.parse import urlsplit

import pytest

from tests.end_to_end.test_every_page import PAGES, view_of
from tests.support.demo import sign_in_to_demo

# Pages are fetched and parsed, not shown: there are hundreds.
HELPERS = r"""() => {
  const pages = new Map();
  const load = (url) => {
    if (!pages.has(url)) pages.set(url, fetch(url).then((response) => response.text())
      .then((html) => new DOMParser().parseFromString(html, "text/html")));
    return pages.get(url);
  };
  const words = (element) => element.textContent.replace(/\s+/g, " ").trim();
  const number = (found) => found && Number(found[1].replaceAll(",", ""));

  const countOf = (link) => {
    if (link.closest(".chart")) {
      const text = link.ariaLabel?.replace(/^[^:]*: /, "") ?? words(link.closest(".figure") ?? document.head);
      return number(text.match(/median of ([\d,]+)/) ?? text.match(/([\d,]+) (?:of|change|appl)/));
    }
    const facet = link.closest("dd")?.querySelector(":scope > a + .muted");
    if (facet && link.closest(".facets")) return number(words(facet).match(/^([\d,]+)$/));
    const parts = [...link.querySelectorAll("span, strong")].map((part) => words(part).match(/^([\d,]+)(?: open)?$/));
    if (link.closest("nav, .chips, td") && parts.some(Boolean)) return number(parts.find(Boolean));
    if (link.closest(".by-control")) return number(words(link).match(/^([\d,]+) /));
    return number(words(link).match(/^See all ([\d,]+)$/) ?? words(link).match(/^([\d,]+) appl(?:y|ies)$/));
  };
  const target = (link, url) => new URL(link.getAttribute("href"), url).href;

  window.linksOf = async (url) => [...(await load(url)).querySelectorAll("a[href]")]
    .map((link) => ({url: target(link, url), text: words(link) || link.ariaLabel, count: countOf(link)}))
    .filter((link) => link.url.startsWith(location.origin));

  // The list that the address names, or else the page's last, with all its later pages.
  window.rowsAt = async (url) => {
    const [address, id] = url.split("#");
    const page = await load(address);
    if (new URL(address).pathname === "/approvals") {  // each decision is a card
      return page.querySelectorAll("main .card.group").length;
    }
    const within = page.getElementById(id) ?? page.querySelector("main");
    const lists = [...within.querySelectorAll("tbody, ul.items, ul.unchecked")];
    const list = lists.filter((found) => !found.closest("td")).at(-1);
    const next = (list?.closest("section") ?? within).querySelector("a[rel=next]");
    const rows = list?.querySelectorAll(":scope > :not(.diff-row)").length ?? 0;
    return rows + (next ? await rowsAt(target(next, url)) : 0);
  };
}"""


def count_links(browser, starts):
    """The links with a count, on each of `starts` and on one address of every other view."""
    waiting, seen, found = deque(starts), set(map(view_of, starts)), {}
    while waiting:
        page = waiting.popleft()
        for link in browser.evaluate("(url) => linksOf(url)", page):
            if link["count"] is not None:
                found[link["url"], link["count"]] = f"{link['text']} on {urlsplit(page).path}"
            if (view := view_of(link["url"])) not in seen and view[0] in PAGES:
                seen.add(view)
                waiting.append(link["url"].partition("#")[0])
    return found


@pytest.mark.slow
def test_every_count_opens_a_list_of_that_many_rows(demo_server, browser):
    sign_in_to_demo(browser, demo_server)
    browser.evaluate(HELPERS)
    links = browser.evaluate("(url) => linksOf(url)", f"{demo_server.url}/rollouts?q=stack:shops/fr")
    wide_rollout = next(link["url"] for link in links if view_of(link["url"])[0] == "rollout")
    found = count_links(browser, [f"{demo_server.url}/", wide_rollout])
    pages = {where.rpartition(" on ")[2].split("/")[1] for where in found.values()}
    assert pages >= {"", "overview", "rollouts", "stacks", "drift", "findings", "waivers", "incidents"}
    rows = {url: browser.evaluate("(url) => rowsAt(url)", url) for url, _ in found}
    assert [(where, url, rows[url]) for (url, count), where in found.items() if rows[url] != count] == []
