"""The sweep file: its YAML, its keys and their schema."""
