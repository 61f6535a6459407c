"""Running a sweep: the driver, Ray Tune, and what the user sees meanwhile."""
