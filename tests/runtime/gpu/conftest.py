import gc

import pytest

from strop.runtime.gpu import driver, library
from tests.vendor_drivers import VendorDriver


@pytest.fixture
def has_pools():
    return True


@pytest.fixture
def vendor(gpu, has_pools, tmp_path, monkeypatch):
    """A stand-in where strop looks for the vendor's driver. It must get back all that it gave."""
    stand_in = VendorDriver(gpu["target"], gpu["arch"], tmp_path, has_pools)

    def image(_, code):
        stand_in.codes.append(code)
        return library.image_of(code)

    def forget():
        driver.driver_of.cache_clear()
        driver._opened.cache_clear()

    monkeypatch.setattr(library, "_open", lambda _: stand_in.library)
    monkeypatch.setattr(library, "_open_blas", lambda _: stand_in.library)
    monkeypatch.setattr(library.LibraryDriver, "image", image)
    forget()
    yield stand_in
    forget()
    gc.collect()
    assert (stand_in.faults, stand_in.thread.contexts) == ([], 0)
