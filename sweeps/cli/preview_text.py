"""The text that `check` prints."""

from shiftsweep.infra.errors import listed
from shiftsweep.sweeps.formatting.terminal import console_for, print_table
from shiftsweep.sweeps.planning.preview import Preview
from shiftsweep.sweeps.wording import counted, duration, size, value_text

_EXAMPLE_CHARACTERS = 70


def print_preview(preview: Preview) -> None:
    console = console_for(None)
    title = f"Data, with the classes {listed(preview.labels)}" if preview.labels else "Data"
    console.print(title, style="bold")
    for part in preview.to_dict()["data"]:
        classes = listed(f"{count:,} {name}" for name, count in part["classes"].items())
        console.print(f"  {part['split']}/{part['domain']}: {classes or counted(part['rows'], 'row')}")
        console.print(f"    {part['origin']}", style="dim")
        cells = {key: value for key, value in part["example"].items() if key != "row_id" and value != ""}
        example = listed(f"{key} {_excerpt(value)}" for key, value in cells.items())
        console.print(f"    {example}", style="dim")
    console.print()
    names = sorted(preview.params, key=lambda name: name not in preview.searched)
    rows = [(name, value_text(preview.params[name], exact=True)) for name in names]
    print_table(console, ["Setting", "Value"], rows)
    search, resources = preview.search, preview.resources
    console.print()
    console.print(
        f"{counted(search['trials'], 'trial')}, sampler {search['sampler']}, pruner {search['pruner']}, "
        f"objective {value_text(search['objective'])}, selected on {value_text(search['select_on'])}"
    )
    console.print("{parallel} at a time, each with cpus {cpus:g} and gpus {gpus:g}".format(**resources))
    console.print(f"{'Resumes' if preview.resumes else 'Starts'} in {preview.folder}")
    console.print(
        f"Forecast for all trials: about {duration(preview.seconds)}"
        f"{'' if search['pruner'] == 'none' else ' if none is pruned'}, "
        f"and up to {size(preview.disk_bytes)} of disk"
    )
    for notice in preview.notices:
        console.print(f"Note: {notice}")


def _excerpt(value: object) -> str:
    text = value_text(value, exact=True)
    return repr(text if len(text) <= _EXAMPLE_CHARACTERS else f"{text[:_EXAMPLE_CHARACTERS]}...")
