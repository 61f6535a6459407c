"""Handing the driver to a Ray cluster, and following it from elsewhere."""
