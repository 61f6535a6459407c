"""The baselines that are no trial of the search: matched controls, and the default settings."""

from shiftsweep.sweeps.config.arms import PLAIN_SETTINGS, shared_settings
from shiftsweep.sweeps.config.params import defaults_of
from shiftsweep.sweeps.config.space import without_seed
from shiftsweep.sweeps.planning.defaults import default_rate
from shiftsweep.sweeps.planning.fits import possible_sources
from shiftsweep.sweeps.planning.models import longest_inputs
from shiftsweep.sweeps.planning.plan import Plan
from shiftsweep.sweeps.store.confirmations import Recipe
from shiftsweep.trainables.settings import LoraSettings, TrainingSettings


def matched_control(finalist: Recipe) -> Recipe:
    """Return the finalist's own model, sources, mixture and hyperparameters, trained plainly."""
    params = shared_settings(finalist.params) | PLAIN_SETTINGS
    return Recipe(trial=None, name=f"{finalist.name} trained plainly", params=params)


def default_recipe(plan: Plan) -> Recipe:
    """Return the recipe in which each searched hyperparameter has its default.

    What the sweep file fixes stays. Of several models or groups, the first is taken.
    """
    space = plan.space.plain[0]
    model = space.candidates("model")[0]
    defaults = defaults_of(TrainingSettings)
    (longest,) = longest_inputs({model: plan.models[model]}, type(plan.task)).values()
    defaults |= {
        "sources": [part.domain for part in possible_sources(space, plan.corpus)],
        "max_length": min(defaults["max_length"], longest),
    }
    rank = space.candidates("lora.rank")[0] if space.dimensions["lora.rank"].is_fixed else 0
    defaults |= {f"lora.{key}": value for key, value in defaults_of(LoraSettings).items()}
    defaults |= {"lora.rank": rank, "learning_rate": default_rate(model, rank)}
    sampled = space.sample(lambda name, distribution: defaults.get(name, distribution.extremes[0]))
    params = shared_settings(sampled)
    if any(name.startswith("mixture.") for name in space.searched):
        params = {name: value for name, value in params.items() if not name.startswith("mixture.")}
        params["mixture"] = None
    return Recipe(trial=None, name="the default settings", params=without_seed(params | PLAIN_SETTINGS))
