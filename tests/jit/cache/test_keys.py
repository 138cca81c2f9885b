import os
import time

import pytest

import strop
from strop.jit.cache import keys
from strop.lowering import target


@pytest.fixture
def digest(monkeypatch):
    """Gives a package's digest, as a process that starts now would find it."""

    def fresh(name):
        monkeypatch.setattr(strop, "_IMPORTED_AT", time.time_ns())
        return keys.package.__wrapped__(name)

    return fresh


@pytest.fixture
def module(tmp_path, monkeypatch):
    (path := tmp_path / "dependency" / "__init__.py").parent.mkdir()
    path.write_text("x = 1")
    monkeypatch.syspath_prepend(tmp_path)
    return path


def test_an_edited_dependency_has_another_digest(module, digest):
    before = digest("dependency")
    assert digest("dependency") == before
    module.write_text("x = 2")
    os.utime(module, (1, 1))
    assert digest("dependency") != before


def test_our_own_source_counts_by_its_content(module, digest, monkeypatch):
    monkeypatch.setattr(strop.__spec__, "submodule_search_locations", [str(module.parent)])
    before, status = digest("strop"), module.stat()
    module.write_text("x = 2")
    os.utime(module, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert digest("strop") != before


def test_code_that_changed_after_its_import_matches_nothing(module, monkeypatch):
    monkeypatch.setattr(strop, "_IMPORTED_AT", 0)
    assert keys.package.__wrapped__("dependency") != keys.package.__wrapped__("dependency")


def test_the_compiler_is_in_every_key(monkeypatch):
    before, package = keys.program_key(target.host()), keys.package
    for changed in ("strop", "llvmlite", "torch_mlir"):
        monkeypatch.setattr(keys, "package", lambda name, c=changed: name == c or package(name))
        assert keys.program_key(target.host()) != before


def test_the_machine_that_prepares_the_weights_is_in_the_key(monkeypatch):
    found = set()
    for here in ("x86-64-v3", "x86-64-v4"):
        monkeypatch.setattr(target, "host", lambda name=here: target.named(name))
        found.add(keys.program_key(target.named("x86-64-v2")))
    assert len(found) == 2


def test_a_package_with_no_files_to_see_matches_nothing(module, digest):
    before = digest("dependency")
    module.with_name(".#lock.py").symlink_to("nowhere")
    assert digest("dependency") == before
    module.unlink()
    assert digest("dependency") != digest("dependency")
