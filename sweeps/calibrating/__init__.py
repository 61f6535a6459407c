"""The `calibration` command."""
