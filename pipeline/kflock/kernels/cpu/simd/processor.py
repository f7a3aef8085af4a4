"""What the processor that Numba compiles for can do, and the size of the tile that fills its registers."""

import llvmlite.binding as llvm
from numba.core import codegen, config

# NUMBA_CPU_NAME and NUMBA_CPU_FEATURES override the host, so ask as Numba does.
_LISTED = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
_FEATURES = {name[1:] for name in _LISTED.split(",") if name.startswith("+")}
_IS_ARM = llvm.get_process_triple().startswith(("aarch64", "arm64"))


def _register_lanes() -> int:
    if "avx512bw" in _FEATURES:
        return 16
    return 8 if "avx2" in _FEATURES else 4


CACHE_LINE = 64  # bytes
REGISTER_LANES = _register_lanes()  # 32-bit values in one vector register
_REGISTERS = 32 if _IS_ARM or REGISTER_LANES == 16 else 16

# A tile is LANES rows. It is scored against CENTERS_AT_ONCE centres, whose sums take three quarters of the registers.
CENTERS_AT_ONCE = 6
LANES = REGISTER_LANES * _REGISTERS // 8
ALL_LANES = -1 if LANES == 64 else (1 << LANES) - 1  # a bit for each

HAS_INTEGERS = REGISTER_LANES >= 8  # whether it multiplies packed 16-bit and 8-bit integers
HAS_VNNI = ("avx512vnni" if REGISTER_LANES == 16 else "avxvnni") in _FEATURES  # whether it sums bytes in 32 bits

# Without VNNI, products of bytes are summed in 16 bits, which lasts only for a run of this many 32-bit words.
RUN_WORDS = 1 << 20 if HAS_VNNI else 16


def whole_tiles(count: int) -> int:
    """Rounds a count up to a multiple of a tile's lanes."""
    return -(-count // LANES) * LANES
