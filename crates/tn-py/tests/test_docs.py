"""The examples in the manual and in the package's docstring run."""

import doctest
import re
from pathlib import Path

import pytest

import tn

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES_WITH_PYTHON = [str(page.relative_to(ROOT)) for page in PAGES if "```python" in page.read_text("utf-8")]


@pytest.mark.parametrize("page", PAGES_WITH_PYTHON)
def test_the_examples_in_the_docs_run(page: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(ROOT)
    examples = re.findall(r"^```python\n(.*?)^```", Path(page).read_text("utf-8"), re.DOTALL | re.MULTILINE)
    assert examples
    program = "\n".join(examples)
    if "import torch" in program:
        pytest.importorskip("torch")
    exec(program, {})


def test_the_package_s_own_example() -> None:
    assert doctest.testmod(tn) == (0, 2)
