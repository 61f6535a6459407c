"""The commands, each in a module or package of its name. `export` and `predict` are in `exporting`."""
