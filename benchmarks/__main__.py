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
    "crowded": "quality",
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
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks", description="Prints Markdown tables. Use an idle machine.")
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(SUITES)}; all by default, which takes hours")
    parser.add_argument("--alone", action="store_true", help="time kflock without its peers")
    parser.add_argument("--only", nargs="+", default=(), help="just the workloads whose names start so")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no suite named {unknown.pop()}")
    timing.OPTIONS.update(vars(options))
    warnings.simplefilter("ignore")
    print(timing.machine())
    for suite in options.suites or SUITES:
        print(f"\n## {suite}\n")
        getattr(importlib.import_module(f"benchmarks.{SUITES[suite]}"), suite)()
