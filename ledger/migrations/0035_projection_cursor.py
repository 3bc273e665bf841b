from django.db import migrations, models

# Until now, every append brought the projections up to date.
SET_CURSOR = "UPDATE ledger_projectionversion SET size = (SELECT size FROM log_head)"

# A body is stored under the log's lock. lz4 takes a tenth of the default's time, where PostgreSQL was built with it.
# MAIN keeps a body of the usual size in its row.
STORE_BODIES_FASTER = """
ALTER TABLE log_body ALTER COLUMN body SET STORAGE MAIN;
DO $$ BEGIN
    ALTER TABLE log_body ALTER COLUMN body SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN NULL;
END $$
"""


class Migration(migrations.Migration):
    dependencies = [("ledger", "0034_expected_targets")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RenameModel("ProjectionVersion", "ProjectionState"),
                migrations.AlterModelTable("projectionstate", "ledger_projectionversion"),
            ]
        ),
        migrations.AddField("projectionstate", "size", models.BigIntegerField(db_default=0)),
        migrations.AddField("projectionstate", "index_version", models.IntegerField(db_default=0)),
        migrations.AddField("projectionstate", "is_indexing", models.BooleanField(db_default=False)),
        migrations.AddField("projectionstate", "rewrites", models.IntegerField(db_default=0)),
        migrations.AddField("projectionstate", "is_upgrading", models.BooleanField(db_default=False)),
        migrations.AddField("projectionstate", "rebuild_step", models.BigIntegerField(null=True)),
        migrations.AddField("projectionstate", "rebuild_xid", models.BigIntegerField(null=True)),
        migrations.CreateModel("Rebuild", [("size", models.BigIntegerField(primary_key=True, serialize=False))]),
        # A server of the last release writes too few index keys. Under a new name, it can write none.
        migrations.AlterModelTable("entryindex", None),
        migrations.AddIndex("entryindex", models.Index(fields=["index"], name="keys_of_entry")),
        migrations.RunSQL([STORE_BODIES_FASTER, SET_CURSOR], migrations.RunSQL.noop),
    ]
