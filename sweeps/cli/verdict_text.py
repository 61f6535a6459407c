"""What `confirm` prints."""

from collections.abc import Mapping
from typing import Any

from shiftsweep.sweeps.confirming.sentences import (
    answer_of,
    comparison_table,
    differences_of,
    legend_of,
)
from shiftsweep.sweeps.terminal import console_for, print_notes, print_table


def print_verdict(result: Mapping[str, Any]) -> None:
    console = console_for(None)
    for line in differences_of(result):
        console.print(line)
    console.print()
    print_table(console, *comparison_table(result))
    console.print(legend_of(result), style="dim")
    console.print()
    for index, sentence in enumerate(answer_of(result)):
        console.print(sentence, style=None if index else "bold")
    print_notes(console, result["notices"], filter(None, [result["report"]]))
