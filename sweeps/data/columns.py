"""Finding a table's columns: by the name that `columns` gives, or else by a usual one."""

import re
from collections.abc import Mapping, Sequence

from shiftsweep.infra.errors import InputError, listed, suggest
from shiftsweep.infra.tables import Table
from shiftsweep.infra.tables.table import shown

USUAL_TEXTS = ("text", "sentence", "review", "review_text", "content", "comment", "tweet", "body", "document")
LABEL_STUDIO_TEXTS = tuple(f"data.{name}" for name in USUAL_TEXTS)

_OR_UNLABELLED = ", or list a file without labels under `unlabelled`"
_LABEL_AT_THE_END = re.compile(r"([@;|,#~^:])\s*-?\w+$")


def named_column(table: Table, name: str, key: str) -> str:
    if (column := table.find(name)) is None:
        raise InputError(
            f"{table.source} has no column {name!r}, which `{key}` names. {suggest(name, table.paths())}"
        )
    return column


class ColumnPicker:
    """Chooses a table's columns. `chosen` maps each role, such as `text`, to the table's name for it."""

    def __init__(self, table: Table, given: Mapping[str, str], label_role: str) -> None:
        self.table, self._label_role = table, label_role
        self.chosen = {role: named_column(table, name, f"columns.{role}") for role, name in given.items()}
        if len(set(self.chosen.values())) < len(self.chosen):
            raise InputError(f"{table.source}: `columns` names one column for two purposes. Correct one.")

    def present(self, names: Sequence[str]) -> list[str]:
        """Return those of the names that the table has, and that have no role yet."""
        columns = (self.table.find(name) for name in names)
        return [name for name in columns if name and name not in self.chosen.values()]

    def pick(self, role: str, *tiers: Sequence[str]) -> bool:
        """Give the role the present name of the first tier that has one. Return whether it has a column."""
        if role in self.chosen:
            return True
        for names in tiers:
            if len(candidates := self.present(names)) > 1:
                raise self.error(role, f"several columns that could be the {role}: {listed(candidates)}")
            if candidates:
                self.chosen[role] = candidates[0]
                return True
        return False

    def require(self, role: str, *tiers: Sequence[str]) -> None:
        if self.pick(role, *tiers):
            return
        if "one text a line" in self.table.how and len(self.table.names) == 1 and role != "text":
            raise InputError(_plain_text_message(role, self.table))
        error = self.error(
            role, f"no {role} column by a usual name; its columns are {listed(self.table.paths())}"
        )
        if "header on" in self.table.how and (not self.chosen or len(self.table.names) == 1):
            raise InputError(f"{error} If those are no names, set `header` or `delimiter`.")
        raise error

    def error(self, role: str, problem: str) -> InputError:
        otherwise = _OR_UNLABELLED if role == self._label_role else ""
        return InputError(
            f"{self.table.source} has {problem}. Name it with `columns: {{{role}: ...}}`{otherwise}."
        )


def _plain_text_message(role: str, table: Table) -> str:
    """Return the message for a plain text file, which has no other column that `columns` could name."""
    first = str(table.values(table.names[0])[0])
    problem = f"{table.source} is read as one text a line, such as {shown(first)}, so it has no {role}."
    if role != "label":
        return f"{problem} Save it as a table with a header, or as JSON Lines."
    ending = _LABEL_AT_THE_END.search(first[-200:].rstrip())
    return (
        f'{problem} If each line ends in its label, set `delimiter: "{ending[1] if ending else ","}"` and '
        "`header: [text, label]`. If each class has a folder of files, name the folder that holds those"
        f"{_OR_UNLABELLED}."
    )
