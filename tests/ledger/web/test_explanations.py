"""Pages explain their verdicts, sources and identifiers in plain words."""

import pytest

from infraledger.audit import glossary
from infraledger.records.entries import EntrySource
from infraledger.records.verdicts import Control, Verdict
from ledger.templatetags.values import badge, meaning
from tests.support.records import change, plan


def test_every_verdict_control_and_source_has_a_meaning():
    assert [word for word in (*Verdict, *Control) if not meaning(word)] == []
    assert set(glossary.SOURCE_LABELS) == set(glossary.SOURCE_MEANINGS) == set(EntrySource)


def test_a_badge_has_its_meaning_as_a_title_unless_the_word_has_two():
    assert f'title="{glossary.VERDICT_MEANINGS[Verdict.EXCEPTED]}"' in badge("excepted")
    assert "title" not in badge("rejected") + badge("succeeded")


def test_a_run_and_the_history_explain_its_verdict_and_source_as_the_glossary_does(ledger, ci, viewer):
    ledger.rules("[environments.prod]\napprovals = 1\n")
    shown = viewer.open_run(ci.record())
    violation = glossary.VERDICT_MEANINGS[Verdict.VIOLATION]
    assert violation in shown.part("findings")
    assert violation in viewer.open("/").text
    assert glossary.SOURCE_MEANINGS[EntrySource.CLAIMED] in shown.part("entries")


@pytest.mark.parametrize(
    ("reason", "words"),
    [("delete_because_no_resource_config", "because it is no longer in the code"), ("a_new_code", "a_new_code")],
)
def test_the_reason_for_a_change_is_a_phrase_if_its_code_is_known(ci, viewer, reason, words):
    run = ci.record(plan=plan("applied", change("a.b", "delete") | {"reason": reason}))
    assert f"a.b {words}" in viewer.open_run(run).part("changes")


def test_a_first_run_says_what_to_do_next_until_it_is_done(ledger, ci, viewer):
    run = ci.record()
    assert "infraledger rules init" in viewer.open_run(run).part("next-steps")
    ledger.rules("[environments.dev]")
    assert "add the environment prod to the rules" in viewer.open_run(run).text
    ledger.rules("[environments.prod]")
    assert "infraledger rules push" not in viewer.open_run(run).text
