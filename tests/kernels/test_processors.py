"""Kernels that are compiled for another processor are right, and give the very same bits."""

import json
import os
import platform
from pathlib import Path

import pytest
from fit_digests import digests

from kflock.kernels.cpu.simd import processor

HERE = Path(__file__).parent
TARGETS = {"generic": ("generic", ""), "avx2": ("haswell", "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt,+sse4.2")}


@pytest.fixture(params=TARGETS)
def environment(request):
    has_more_than_avx2 = platform.machine() == "x86_64" and (processor.REGISTER_LANES > 8 or processor.HAS_VNNI)
    if request.param == "avx2" and not has_more_than_avx2:
        pytest.skip("this processor has no AVX2, or the other tests use just that")
    name, features = TARGETS[request.param]
    return os.environ | {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features, "PYTHONPATH": str(HERE.parent)}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_another_processors_screens_and_bits(environment, spawn):
    run = spawn(HERE / "test_screens.py", "-p", "no:cacheprovider", module="pytest", env=environment)
    out, _ = run.communicate()
    assert run.returncode == 0, out

    out, err = spawn(module="fit_digests", cwd=HERE, env=environment).communicate()
    assert json.loads(out or "{}") == digests(), err
