"""What the processor that Numba compiles for can do, and the tile that fills its registers."""

import math
from typing import NamedTuple

import llvmlite.binding as llvm
from numba.core import codegen, config

# NUMBA_CPU_NAME and NUMBA_CPU_FEATURES override the host, so ask as Numba does.
_listed = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
_FEATURES = {name[1:] for name in _listed.split(",") if name.startswith("+")}
_ARM = llvm.get_process_triple().startswith(("aarch64", "arm64"))

REGISTER_LANES = 16 if "avx512bw" in _FEATURES else 8 if "avx2" in _FEATURES else 4
_REGISTERS = 32 if _ARM or REGISTER_LANES == 16 else 16

# A tile is LANES rows by GROUP centres, whose accumulators take three quarters of the registers.
GROUP = 6
LANES = REGISTER_LANES * _REGISTERS // 8
ALL_LANES = -1 if LANES == 64 else (1 << LANES) - 1  # a bit for each

HAS_INTEGERS = REGISTER_LANES >= 8
HAS_VNNI = ("avx512vnni" if REGISTER_LANES == 16 else "avxvnni") in _FEATURES


# A sketch's coordinates are floats, or whole numbers of which a 32-bit word holds two or four.
FLOATS, HALVES, BYTES = 1, 2, 4


class Levels(NamedTuple):
    """How large a sketch's whole numbers may be, before rounding."""

    peak: float
    length: float  # of all that go into one sum: by Cauchy-Schwarz, it is at most the row's length times the centre's


HALF_LEVELS = Levels(32767.0, 46000.0)  # 32-bit sums

# Without VNNI, products of bytes are added in 16 bits for a run of this many words. Two of them must not saturate
# (2 * 255 * 63 just fits), nor a run's sum overflow (224 * 146 just fits).
RUN = 1 << 20 if HAS_VNNI else 16
ROW_LEVELS = Levels(127.0, math.inf if HAS_VNNI else 221.0)
CENTER_LEVELS = Levels(127.0, math.inf) if HAS_VNNI else Levels(63.0, 143.0)
