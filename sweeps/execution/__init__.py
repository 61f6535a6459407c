"""Execution of a sweep's trials. The entry point is `launch.py`.

`launch` opens a `Driver`, which gives a `Supervisor` to an `Executor`. The supervisor decides which trials
run and records their results. The executor runs them: on Ray Tune, or in this process.
"""
