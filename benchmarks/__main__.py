import argparse
import importlib
import warnings

from benchmarks import timing

SUITES = {
    "lloyd": "speed",
    "grid": "speed",
    "small": "speed",
    "default": "quality",
    "hard": "quality",
    "public": "quality",
    "quick": "quality",
    "index": "quality",
    "memory": "scale",
    "scaling": "scale",
    "dask_ml": "scale",
    "files": "jobs",
    "sweep": "jobs",
    "tables": "tables",
    "columns": "tables",
    "features": "features",
    "interfaces": "features",
    "cores": "scale",
}
GPU_SUITES = dict.fromkeys(("gpu_lloyd", "gpu_default", "gpu_streaming", "gpu_interfaces"), "gpu")

if __name__ == "__main__":
    modules = SUITES | GPU_SUITES
    parser = argparse.ArgumentParser("python -m benchmarks", description="Prints Markdown tables. Use an idle machine.")
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(modules)}; by default all but the GPU's, for hours")
    parser.add_argument("--alone", action="store_true", help="time kflock without its peers")
    parser.add_argument("--only", nargs="+", default=(), help="just the workloads whose names start so")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(modules):
        parser.error(f"no suite named {unknown.pop()}")
    timing.OPTIONS.update(vars(options))
    warnings.simplefilter("ignore")
    print(timing.machine())
    for suite in options.suites or SUITES:
        print(f"\n## {suite}\n")
        getattr(importlib.import_module(f"benchmarks.{modules[suite]}"), suite)()
