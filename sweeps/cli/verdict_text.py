"""The text that `confirm` prints."""

from collections.abc import Mapping
from typing import Any

from shiftsweep.sweeps.formatting.terminal import console_for, print_notes, print_table
from shiftsweep.sweeps.formatting.verdict_sentences import differences_of, verdict_summary
from shiftsweep.sweeps.formatting.verdict_tables import verdict_tables


def print_verdict(result: Mapping[str, Any]) -> None:
    console = console_for(None)
    for line in differences_of(result):
        console.print(line)
    console.print()
    for table in verdict_tables(result):
        print_table(console, table.headings, table.rows)
        console.print(table.legend, style="dim")
        console.print()
    for index, sentence in enumerate(verdict_summary(result)):
        console.print(sentence, style="bold" if index <= len(result["method_effects"]) else None)
    print_notes(console, result["notices"], [result["report"]] if result["report"] else [])
