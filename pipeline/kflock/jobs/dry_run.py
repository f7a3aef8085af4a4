"""A dry run: reads a job's input and says how the work would fit in memory. It writes no output."""

import functools
from contextlib import ExitStack

from kflock.config import ComputeSettings
from kflock.engine import Input, Needs
from kflock.jobs.fit import plan_fit
from kflock.jobs.job import Job
from kflock.jobs.sweep import plan_sweep
from kflock.resources import format_bytes
from kflock.stages.compute import driver_plan
from kflock.stages.load import load, make_spool

_HELD_SIZE = 1.5  # of a cached row with its quantised copy and bounds, to the row alone


def dry_run(job: Job) -> list[str]:
    """Returns the plan for each of the job's inputs, in lines."""
    job.reporter.stage("load")
    compute = job.config.compute
    plan_job = plan_sweep if job.config.sweep else plan_fit
    with ExitStack() as resources:
        load_input = functools.partial(load, spool=make_spool(compute, resources), reporter=job.reporter)
        return [line for rows, needs in plan_job(job, load_input) for line in _describe(rows, needs, compute)]


def _describe(rows: Input, needs: Needs, compute: ComputeSettings) -> list[str]:
    plan = driver_plan(rows, needs, compute)
    size = rows.shape[0] * rows.row_bytes
    memory, working, cache = map(format_bytes, (plan.memory, plan.working, plan.cache))
    holding = "fit in one process's memory" if _HELD_SIZE * size < plan.cache else "stream where they do not fit"
    return [
        f"shape   {rows.shape[0]:,} rows x {rows.shape[1]:,} features, {format_bytes(size)}",
        f"blocks  {rows.block_count:,} of {rows.block_rows:,} rows, on {plan.threads} threads",
        f"memory  at most {memory} a process: {working} to work in, {cache} to hold blocks",
        f"rows    {holding}",
    ]
