"""Runs the `kflock` command as `python -m kflock_flows`."""

from kflock_flows.cli import main

if __name__ == "__main__":
    main()
