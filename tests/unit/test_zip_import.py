"""The code of a module, imported from a zip file as on a host."""

import json
import shutil
import subprocess
from collections import Counter

from tests.support.ansible import HOST_PYTHON, ROOT

PROGRAM = """
import json, sys
sys.path.insert(0, sys.argv[1])
import module_utils._common.module
compiled, before = [], set(sys.modules)
sys.addaudithook(lambda event, details: compiled.append(details[1]) if event == "compile" else None)
import module_utils._journal.info
files = [one.__file__ for name, one in sys.modules.items() if name.startswith("module_utils") and name not in before]
print(json.dumps([compiled, files]))
"""


def test_each_file_is_compiled_once_and_knows_its_path(tmp_path):
    sources = tmp_path / "sources/module_utils"
    shutil.copytree(ROOT / "plugins/module_utils", sources, ignore=shutil.ignore_patterns("__pycache__"))
    (sources / "__init__.py").touch()
    archive = shutil.make_archive(tmp_path / "payload", "zip", sources.parent)

    compiled, files = json.loads(subprocess.check_output([HOST_PYTHON, "-c", PROGRAM, archive]))

    assert f"{archive}/module_utils/_journal/info.py" in files
    assert f"{archive}/module_utils/_journal/formats/__init__.py" in files
    times = Counter(compiled)
    # The importer of module_utils itself is older, and has only its packages' empty files to compile.
    assert {times[file] for file in files if file != f"{archive}/module_utils/_journal/__init__.py"} == {1}
