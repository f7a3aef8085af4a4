import os
import platform
from pathlib import Path

import pytest

from kflock.kernels import processor

TARGETS = {"generic": ("generic", ""), "avx2": ("haswell", "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt,+sse4.2")}


@pytest.mark.parametrize("target", TARGETS)
def test_kernels_compiled_for_another_processor(target, spawn):
    if target == "avx2" and not (
        platform.machine() == "x86_64" and (processor.REGISTER_LANES > 8 or processor.HAS_VNNI)
    ):
        pytest.skip("this processor has no AVX2, or the other tests use just that")
    name, features = TARGETS[target]
    environment = os.environ | {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
    run = spawn(Path(__file__).with_name("test_kernels.py"), "-p", "no:cacheprovider", module="pytest", env=environment)
    out, _ = run.communicate()
    assert run.returncode == 0, out
