import subprocess
import sys

from ledger.web.client_archive import zipapp

COUNTS_COMPILING = """
import runpy, sys
sys.addaudithook(lambda event, arguments: event == "compile" and print(arguments[1], file=sys.stderr))
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def test_the_served_client_compiles_each_module_once(tmp_path):
    (archive := tmp_path / "infraledger.pyz").write_bytes(zipapp())
    command = [sys.executable, "-IS", "-c", COUNTS_COMPILING, archive, "run", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    compiled = [name for name in done.stderr.splitlines() if name.startswith(f"{archive}/infraledger/")]
    assert f"{archive}/infraledger/runner/process.py" in compiled
    assert len(compiled) == len(set(compiled))
