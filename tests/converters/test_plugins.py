"""Converters that packages register by entry point."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from strop.converters import registry

EXAMPLE = Path(__file__).parents[2] / "examples" / "plugin"


@pytest.fixture
def install(tmp_path, monkeypatch, own_registry):
    """Return a function that adds a package of one module, in a process that has loaded none."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(registry, "_plugins_loaded", False)

    def add(name, code):
        (tmp_path / f"{name}.py").write_text("import strop\n" + textwrap.dedent(code))
        (info := tmp_path / f"{name}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: package_{name}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[strop.converters]\n{name} = {name}\n")

    return add


def test_a_plugin_loads_at_the_first_lookup_and_only_then(install):
    install("lazy", "strop.converter('aten::relu')(lambda x: x)")
    assert "lazy" not in sys.modules
    assert registry.find("aten::relu").function.__module__ == "lazy"
    del sys.modules["lazy"]
    registry.find("aten::relu")
    assert "lazy" not in sys.modules


def test_a_broken_plugin_is_named_and_leaves_nothing_behind(install):
    install("broken", "strop.converter('aten::relu')(lambda x: x)\nimport absent_dependency")
    install("sound", "strop.converter('test::sound')(lambda x: x)")
    with pytest.warns(UserWarning, match="'broken'.* of package_broken .*absent_dependency"):
        assert registry.find("test::sound")
    assert registry.find("aten::relu").built_in


def test_two_plugins_for_one_key(install):
    for name in ("rival_a", "rival_b"):
        install(name, "strop.converter('test::contested')(lambda x: x)")
    with pytest.warns(UserWarning, match="'rival_b'.*already has the converter"):
        assert registry.find("test::contested").function.__module__ == "rival_a"


def test_a_users_override_beats_a_plugin_that_is_not_loaded_yet(install):
    install("overridden", "strop.converter('test::mine')(lambda x: x)")
    registry.converter("test::mine", override=True)(mine := lambda x: x)
    assert registry.find("test::mine").function is mine


@pytest.mark.slow
def test_the_example_package(tmp_path):
    package = shutil.copytree(EXAMPLE, tmp_path / "package")
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}

    def run(*command):
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    offline = "--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"
    run(sys.executable, "-m", "pip", "install", *offline, "--target", "site", package)
    listed = run(Path(sys.executable).with_name("strop"), "ops", "pow").splitlines()
    assert ["example::scaled_pow", "strop_scaled_pow"] in [line.split() for line in listed]
    shutil.copy(package / "test_scaled_pow.py", tmp_path)
    assert "2 passed" in run(sys.executable, "-m", "pytest", "-q", "test_scaled_pow.py")
