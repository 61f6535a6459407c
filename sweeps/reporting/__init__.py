"""The content of a sweep's HTML report. The entry point is `report.py`, which lists its sections."""
