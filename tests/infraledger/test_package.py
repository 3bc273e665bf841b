import ast
import sys

from tests.support.samples import ROOT


def test_the_client_imports_only_the_standard_library():
    outside = set()
    for path in (ROOT / "infraledger").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 9))):
            names = [node.module] if isinstance(node, ast.ImportFrom) else []
            names += [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            packages = (
                {name.partition(".")[0] for name in names} - sys.stdlib_module_names - {"infraledger", "_typeshed"}
            )
            outside |= {(path.name, package) for package in packages}
    assert outside == set()
