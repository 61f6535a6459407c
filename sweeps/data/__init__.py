"""Reading the files that a sweep names into rows, by split and domain."""
