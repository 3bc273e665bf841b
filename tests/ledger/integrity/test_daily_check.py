"""The daily check, and the page that shows it."""

from datetime import timedelta

import pytest
from django.db import OperationalError
from django.utils import timezone

from ledger import tasks
from ledger.accounts.principals import SERVER
from ledger.integrity import daily_check
from ledger.integrity.actions import rotate_key
from ledger.integrity.models import IntegrityCheck
from ledger.log.checkpoint_signer import CheckpointSigner, key_folder
from ledger.log.errors import LogCorruptError
from tests.support.tampering import replacing


def test_it_is_not_green_before_a_check(viewer):
    assert viewer.open("/integrity").part("standing").startswith("Not checked yet.")
    tasks.check_the_log()
    assert "The log was intact" in viewer.open("/integrity").part("standing")


def test_it_checks_once_a_day_however_often_it_is_asked(ledger):
    for hours, checks in ((0, 1), (0, 1), (23, 1), (25, 2)):
        daily_check.check_if_due(timezone.now() + timedelta(hours=hours))
        assert IntegrityCheck.objects.exclude(finished_at=None).count() == checks


def test_a_second_server_leaves_a_running_check_alone(ledger):
    with daily_check._try_check_lock():
        tasks.check_the_log()
    assert not IntegrityCheck.objects.exists()


def test_a_check_that_an_outage_interrupted_is_run_again(ledger, monkeypatch):
    def outage():
        raise OperationalError

    with monkeypatch.context() as patch:
        patch.setattr(daily_check, "check_integrity", outage)
        with pytest.raises(OperationalError):
            tasks.check_the_log()
    tasks.check_the_log()
    assert IntegrityCheck.objects.values_list("entries", "problem").get() == (1, "")


def test_a_check_that_began_before_a_recovery_does_not_stand_for_a_day(
    ledger, monkeypatch, caplog, django_capture_on_commit_callbacks
):
    def overtaken():
        daily_check.restart_check(SERVER)
        raise LogCorruptError(4, "It is missing.")

    with monkeypatch.context() as patch, django_capture_on_commit_callbacks(execute=True):
        patch.setattr(daily_check, "check_integrity", overtaken)
        tasks.check_the_log()
    tasks.check_the_log()
    assert IntegrityCheck.objects.values_list("entries", "problem").get() == (1, "")
    assert "failed its own check" not in caplog.text


def test_a_failure_is_shown_and_logged(ci, admin, caplog, django_capture_on_commit_callbacks):
    tasks.check_the_log()
    index = ci.record(intent="honest")["index"]
    replacing("log_body", "body", index, "honest", "forged")
    admin.submit("/integrity/check"), admin.submit("/integrity/check")
    with django_capture_on_commit_callbacks(execute=True):
        tasks.check_the_log()
    assert IntegrityCheck.objects.count() == 2
    for path in ("/integrity", "/overview"):
        assert f"Entry {index}: The body is not" in admin.open(path).text
    [error] = [record for record in caplog.records if record.levelname == "ERROR"]
    assert error.message.startswith(f"The ledger failed its own check. Entry {index}: ")


def test_an_old_pass_is_overdue_and_not_green(viewer):
    tasks.check_the_log()
    IntegrityCheck.objects.update(finished_at=timezone.now() - timedelta(days=2))
    assert "was intact" not in viewer.open("/integrity").part("standing")
    assert "is overdue" in viewer.open("/overview").text


def test_it_shows_the_keys_and_the_lines_to_paste(viewer):
    old = CheckpointSigner().key
    rotate_key(SERVER, "<b>Yearly</b>")
    shown = viewer.open("/integrity")
    current, retired = shown.rows("keys")
    assert current.startswith(f"in force {CheckpointSigner().key}<b>Yearly</b>")
    assert retired.startswith(f"retired {old}")
    assert shown.part("outside").count(f"--key {CheckpointSigner().key}") == 2


def test_it_opens_when_the_ledger_signs_nothing(viewer):
    key_folder().key_path.unlink()
    tasks.check_the_log()
    shown = viewer.open("/integrity")
    assert "signing.key" in shown.part("standing")
    assert "signs nothing" in shown.part("checkpoint")
