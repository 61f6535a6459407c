"""From the files that a sweep names to labelled rows, by split and domain."""
