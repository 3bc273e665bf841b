import shutil

RUN = {"stack": "network", "environment": "prod", "phase": "apply", "status": "succeeded"}


def test_check_repairs_nothing_and_rebuild_mends_projections_but_not_the_log(new_server, complaint):
    server = new_server(celery=False).start()
    index = server.request("/api/v1/runs", server.token("ci"), RUN).json["index"]
    server.stop()
    with server.connection() as database:
        database.execute("DELETE FROM ledger_runrow; UPDATE ledger_projectionversion SET size = 3")
        assert f"Entry {index}:" in complaint(server.cli("check"))
        database.execute("DELETE FROM ledger_projectionversion")
        assert "cursor is missing" in complaint(server.cli("check"))
        assert database.execute("SELECT count(*) FROM ledger_runrow").fetchone() == (0,)

        assert server.cli("rebuild").stdout == "Rebuilt the projections from 3 entries.\n"
        assert server.cli("check").stdout.endswith(": 3 entries, 1 run.\n")

        database.execute("ALTER TABLE log_entry DISABLE TRIGGER USER")
        database.execute("UPDATE log_entry SET envelope = envelope || ' '::bytea WHERE index = 1")
        assert "Entry 1:" in complaint(server.cli("check"))


def test_a_folder_that_was_never_used_is_not_called_sound(new_server):
    done = new_server().cli("check")
    assert done.returncode == 0
    assert "nothing to check" in done.stdout


def test_an_old_copy_of_the_database_is_served_for_reading_only(new_server, complaint, tmp_path):
    server = new_server(celery=False)
    token = server.token("ann", user=server.user("ann", "admin"))
    shutil.copytree(server.folder.postgres, tmp_path / "backup")
    server.token("later")
    shutil.rmtree(server.folder.postgres)
    shutil.copytree(tmp_path / "backup", server.folder.postgres)

    assert "it is an older copy" in server.start().printed()
    assert server.request("/api/v1/runs", token).status == 200
    assert server.request("/api/v1/runs", token, RUN).status == 503
    assert "it is an older copy" in complaint(server.cli("token", "create", "another"))
