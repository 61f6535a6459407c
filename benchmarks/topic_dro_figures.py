"""The figures of topic_dro.sh. Usage: topic_dro_figures.py DIR PICTURE"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from shiftsweep import sweeps
from shiftsweep.analysis import plots

DOMAINS = {"reviews": "Yelp", "unseen": "TripAdvisor, unseen", "news": "ABC news"}
SHARE = "mixture.reviews"


def main(folder, picture):
    trials = {path.name: sweeps.status(path).trials for path in sorted(Path(folder, "runs").iterdir())}
    columns = [f"test/{domain}/{metric}" for metric in ("perplexity", "bits_per_byte") for domain in DOMAINS]
    for name, frame in trials.items():
        settings = [
            column for column in ("method", "seed", SHARE, "topic_cvar.topic_model") if column in frame
        ]
        print(name, frame[settings + columns].round(3).to_string(header=False), sep="\n")
    for name in ("yelp", "tripadvisor"):
        by_method = trials[name].set_index(["method", "seed"])[columns[:3]]
        print(name, "against plain training", by_method.loc["topic_cvar"] / by_method.loc["erm"], sep="\n")

    mixed = pd.concat([trials["yelp"].assign(**{SHARE: 0.1}), trials["shares"].dropna(subset=SHARE)])
    figure = Figure((10, 3.4), layout="constrained")
    for axes, (domain, title) in zip(figure.subplots(1, 3), DOMAINS.items(), strict=True):
        for (method, own), colour in zip(mixed.groupby("method"), plots.COLOURS, strict=False):
            spread = own.groupby(SHARE)[f"test/{domain}/perplexity"].agg(["mean", "min", "max"])
            axes.plot(spread.index, spread["mean"], "o-", color=colour, markersize=4, label=method)
            axes.vlines(spread.index, spread["min"], spread["max"], color=colour)
        plots.plain(axes).set(title=title, xscale="log", xlabel="Yelp's true share, α*")  # noqa: RUF001
        axes.set_xticks(shares := np.unique(mixed[SHARE]), list(map(str, shares)))
        axes.minorticks_off()
    figure.axes[0].set_ylabel("test perplexity")
    figure.axes[0].legend(frameon=False)
    plots.save(figure, Path(picture))


if __name__ == "__main__":
    main(*sys.argv[1:])
