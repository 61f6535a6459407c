"""The sweep file: its syntax, its keys and its search space."""
