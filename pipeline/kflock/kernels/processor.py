"""What the processor that Numba compiles for can do, and the tile that fills its registers."""

import llvmlite.binding as llvm
from numba.core import codegen, config

# NUMBA_CPU_NAME and NUMBA_CPU_FEATURES override the host, so ask as Numba does.
_listed = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = {name[1:] for name in _listed.split(",") if name.startswith("+")}
_ARM = llvm.get_process_triple().startswith(("aarch64", "arm64"))

REGISTER_LANES = 16 if "avx512bw" in _FEATURES else 8 if "avx2" in _FEATURES else 4
_REGISTERS = 32 if _ARM or REGISTER_LANES == 16 else 16

# A tile is LANES rows by GROUP centres, whose accumulators take three quarters of the registers.
GROUP = 6
LANES = REGISTER_LANES * _REGISTERS // 8

HAS_BYTES = REGISTER_LANES >= 8
HAS_VNNI = ("avx512vnni" if REGISTER_LANES == 16 else "avxvnni") in _FEATURES

ROW_LEVELS = 127
# Without VNNI, two products are added in 16 bits: 2 * 255 * 63 just fits.
CENTER_LEVELS = 127 if HAS_VNNI else 63
