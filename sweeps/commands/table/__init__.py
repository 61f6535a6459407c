"""The `table` command: recipes against domains, for a paper or a spreadsheet."""
