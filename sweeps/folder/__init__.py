"""A sweep's folder: what it records, where its parts are, and what may change on resume."""
