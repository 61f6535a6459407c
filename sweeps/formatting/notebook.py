"""Results as a notebook shows them: HTML tables, in which users' text stays text."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any, cast

from shiftsweep.infra.errors import listed
from shiftsweep.infra.passwords import without_passwords
from shiftsweep.sweeps.formatting import leaderboard
from shiftsweep.sweeps.formatting.verdict_sentences import differences_of, verdict_summary
from shiftsweep.sweeps.formatting.verdict_tables import verdict_tables
from shiftsweep.sweeps.planning.preview import Preview
from shiftsweep.sweeps.result_types import ConfirmResult
from shiftsweep.sweeps.store.results import Results
from shiftsweep.sweeps.wording import counted, duration, settings_line, size, value_text

_MOST_ROWS = 20
_MOST_REASONS = 5


def paragraph(text: str, bold: bool = False) -> str:
    shown = escape(without_passwords(text))
    return f"<p><strong>{shown}</strong></p>" if bold else f"<p>{shown}</p>"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        shown = (escape(without_passwords(cell)) for cell in cells)
        return "<tr>" + "".join(f'<{tag} style="text-align: left">{cell}</{tag}>' for cell in shown) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    return f"<table><thead>{line('th', headings)}</thead><tbody>{body}</tbody></table>" if body else ""


def output(parts: Iterable[str], notices: Iterable[str] = ()) -> str:
    notes = [paragraph(f"Note: {notice}") for notice in notices]
    # The classes keep MathJax from taking a user's dollar signs for a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join([*parts, *notes])}</div>'


class ShownResults(Results):
    def _repr_html_(self) -> str:
        entries, objectives = leaderboard.leaderboard_entries(self), leaderboard.objective_names(self)
        parts = [
            paragraph(f"{self.name} is {self.state}: {leaderboard.tally(self)}", bold=True),
            table(*leaderboard.trial_table(self, entries[:_MOST_ROWS])),
        ]
        if len(entries) > _MOST_ROWS:
            parts.append(paragraph(f"... and {len(entries) - _MOST_ROWS} more, which are in `.trials`."))
        if objectives:
            parts.append(paragraph(f"objective: {leaderboard.objective_meaning(self)}"))
        if entries:
            meaning = leaderboard.meaning_of_test_score(self, entries)
            parts.append(paragraph(f"test: {meaning}. It decides nothing"))
        if self.best is not None:
            parts += self._best(entries)
        failed = [entry.first for entry in entries if entry.first["state"] == "failed"]
        for trial in failed[:_MOST_REASONS]:
            parts.append(paragraph(f"Trial {trial['number']} failed: {trial['reason']}"))
        return output(parts, self.notices)

    def _best(self, entries: Sequence[leaderboard.Entry]) -> list[str]:
        best = entries[0].first
        scores = leaderboard.score_table(
            best["metrics"], best["trained_on"], best["adapted_to"], self.objectives
        )
        heading = f"Best: trial {self.best} {settings_line(best['params'], self.searched)}"
        parts = [paragraph(heading, bold=True), table(*scores)]
        if len(leaderboard.rivals_of(entries)) > 1:
            luck = leaderboard.luck_text(self, entries)
            parts.append(paragraph(f"It is {luck}, so its objective is partly luck."))
        return parts


class ShownPreview(Preview):
    def _repr_html_(self) -> str:
        data = []
        for part in self.to_dict()["data"]:
            classes = listed(f"{count:,} {name}" for name, count in part["classes"].items())
            data.append([part["domain"], part["split"], f"{part['rows']:,}", classes, part["origin"]])
        names = sorted(self.params, key=lambda name: name not in self.searched)
        settings = [[name, value_text(self.params[name], exact=True)] for name in names]
        trials = counted(self.search["trials"], "trial")
        forecast = f"about {duration(self.seconds)}, and up to {size(self.disk_bytes)} of disk"
        parts = [
            paragraph(f"{self.name} {'resumes' if self.resumes else 'starts'} in {self.folder}", bold=True),
            table(["domain", "split", "rows", "classes", "from"], data),
            table(["setting", "value"], settings),
            paragraph(f"Forecast for {trials}, if none is pruned: {forecast}"),
        ]
        return output(parts, self.notices)


class ShownVerdicts(dict[str, Any]):
    def _repr_html_(self) -> str:
        parts = list(map(paragraph, differences_of(self)))
        for verdicts in verdict_tables(self):
            parts += [table(verdicts.headings, verdicts.rows), paragraph(verdicts.legend)]
        for index, sentence in enumerate(verdict_summary(self)):
            parts.append(paragraph(sentence, bold=index <= len(self["method_effects"])))
        return output(parts, self["notices"])


def shown(results: Results) -> Results:
    return ShownResults(**vars(results))


def shown_verdicts(result: Mapping[str, Any]) -> ConfirmResult:
    """Return the result of `confirm` as an equal dictionary, which a notebook shows as tables."""
    return cast(ConfirmResult, ShownVerdicts(result))
