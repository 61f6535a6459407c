"""Finding a table's columns: by the name that `columns` gives, or else by a usual one."""

from collections.abc import Mapping, Sequence

from shiftsweep.infra.errors import InputError, listed, suggest
from shiftsweep.infra.tables import Table

USUAL_TEXTS = ("text", "sentence", "review", "review_text", "content", "comment", "tweet", "body", "document")


def named_column(table: Table, name: str, key: str) -> str:
    if (found := table.find(name)) is None:
        raise InputError(
            f"{table.source} has no column {name!r}, which `{key}` names. {suggest(name, table.names)}"
        )
    return found


class Picker:
    """`chosen` maps each role, such as `text`, to the table's name for it."""

    def __init__(self, table: Table, given: Mapping[str, str]) -> None:
        self.table = table
        self.chosen = {role: named_column(table, name, f"columns.{role}") for role, name in given.items()}
        if len(set(self.chosen.values())) < len(self.chosen):
            raise InputError(f"{table.source}: `columns` names one column for two purposes. Correct one.")

    def present(self, names: Sequence[str]) -> list[str]:
        """Those of the names that the table has, and that have no role yet."""
        found = (self.table.find(name) for name in names)
        return [name for name in found if name and name not in self.chosen.values()]

    def pick(self, role: str, *tiers: Sequence[str]) -> bool:
        """Give the role the one present name of the first tier that has any. False if none has."""
        for names in () if role in self.chosen else tiers:
            if len(found := self.present(names)) > 1:
                raise self.error(role, f"several columns that could be the {role}: {listed(found)}")
            if found:
                self.chosen[role] = found[0]
                break
        return role in self.chosen

    def require(self, role: str, *tiers: Sequence[str]) -> None:
        if not self.pick(role, *tiers):
            problem = f"no {role} column by a usual name; its columns are {listed(self.table.names)}"
            if self.chosen or "header on" not in self.table.how:
                raise self.error(role, problem)
            raise InputError(
                f"{self.error(role, problem)} If those are no names, set `header` or `delimiter`."
            )

    def error(self, role: str, problem: str) -> InputError:
        otherwise = (
            ", or list a file without labels under `unlabelled`" if role in ("label", "answers") else ""
        )
        return InputError(
            f"{self.table.source} has {problem}. Name it with `columns: {{{role}: ...}}`{otherwise}."
        )
