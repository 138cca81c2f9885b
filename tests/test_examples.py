"""The examples, run as a user runs them."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.mark.slow
def test_semantic_search():
    done = subprocess.run(
        [sys.executable, EXAMPLES / "semantic_search.py"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr

    _, ranking, comparison = (part.splitlines() for part in done.stdout.split("\n\n"))
    assert "speeds up inference" in ranking[1]
    differences = [float(line.split()[-1]) for line in comparison if "strop" in line]
    assert len(differences) == 2 and max(differences) < 1e-5


@pytest.mark.slow
def test_dask_embeddings():
    done = subprocess.run(
        [sys.executable, EXAMPLES / "dask_embeddings.py"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    _, sent, embedded, compared = done.stdout.splitlines()
    assert "to 2 workers" in sent and "10000 sentences" in embedded
    assert float(compared.split()[-1]) < 1e-6


def test_compose(capsys):
    runpy.run_path(str(EXAMPLES / "compose.py"))
    printed = capsys.readouterr().out.splitlines()
    assert printed == ["kernels: 1", "strop: 204317.0", "onnxruntime: 204317.0"]
