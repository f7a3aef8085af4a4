"""One entry in metrics.py is all that a new metric needs."""

import os
from pathlib import Path


def test_hellingers_metric(spawn):
    run = spawn(module="hellinger", env=os.environ | {"PYTHONPATH": str(Path(__file__).parent)})
    out, err = run.communicate()
    assert run.returncode == 0, out + err
    assert "hellinger needs values of 0 or more" in err
