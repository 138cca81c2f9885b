"""Have spirv-val check the SPIR-V that strop makes. A driver may take an invalid module."""

import subprocess
from contextlib import AbstractContextManager
from typing import Any
from unittest.mock import patch

from strop.lowering import pipeline
from strop.runtime.program import DeviceCode


def validated() -> AbstractContextManager[Any]:
    device_code = pipeline._device_code

    def checked(*arguments: Any) -> DeviceCode:
        if (code := device_code(*arguments)).kind == "opencl":
            done = subprocess.run(["spirv-val", "-"], input=code.image, capture_output=True)
            assert done.returncode == 0, done.stderr.decode()
        return code

    return patch.object(pipeline, "_device_code", checked)
