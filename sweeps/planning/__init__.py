"""Turning a sweep file into a plan, which is checked against the data, the models and the folder."""
