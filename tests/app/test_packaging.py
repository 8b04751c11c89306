import subprocess
import tomllib

import pytest
from support import ROOT


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a clone")
def test_the_wheel_leaves_out_no_file_of_the_app():
    """Hatchling packs every file of the package that git does not ignore, unless it is told otherwise."""
    assert "hatch" not in tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]
    files = [path for path in (ROOT / "src/squarely/app").rglob("*.*") if path.parent.name != "__pycache__"]
    assert {".html", ".js", ".css", ".csv"} <= {path.suffix for path in files}
    ignored = subprocess.run(["git", "check-ignore", "--no-index", *files], cwd=ROOT, capture_output=True, text=True)
    assert (ignored.stdout, ignored.stderr) == ("", "")
