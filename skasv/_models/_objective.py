"""Read what a model was trained to estimate from its own settings.

A model of the 90% quantile is not trying to come close to y, and a ranker's scores are not on the
scale of y at all. Global values and the selector have to know this, or they would blame a feature
for doing its job. Each library names its objectives in its own way, and this module maps those
names to a few families.
"""

import json
import re
from typing import Any, Literal, NamedTuple

from ._inspect import core, is_instance, task_of

Family = Literal["centre", "quantile", "expectile", "tweedie", "order"]


class Objective(NamedTuple):
    """The library's own ``name`` for an objective, and the ``family`` of what it estimates.

    - "centre": the mean of y, or a robust stand-in for it, as under Huber's loss.
    - "quantile" and "expectile": ``parameters`` has one level, or one for each output.
    - "tweedie": the mean of a count or an amount. ``parameters`` has the power of the variance.
    - "order": a score that only ranks the rows, as in survival analysis or learning to rank.

    The family is None for a classifier, and where nothing is known, as of a function.
    """

    name: str | None = None
    family: Family | None = None
    parameters: tuple[float, ...] = ()

    @property
    def is_one_vs_all(self) -> bool:
        """Whether each class has a sigmoid of its own, so that they do not sum to one."""
        return self.name in ("multiclassova", "MultiClassOneVsAll")

    @property
    def rules_out_classes(self) -> bool:
        """Whether several outputs would be something other than one score for each class."""
        return self.name is not None and not re.match("multiclass|multi:", self.name.lower())


# Patterns for the whole of a name in lower case. Where a family has a parameter that the name does
# not fix, it comes from the model's settings.
FAMILIES: list[tuple[str, Family, float | None]] = [
    (r"regression|ols|(multi)?rmse|reg:squarederror|squared_error|friedman_mse", "centre", None),
    (r"huber|fair|logcosh|reg:pseudohubererror", "centre", None),
    (r"regression_l1|mae|reg:absoluteerror|absolute_error", "quantile", 0.5),
    (r"(multi)?quantile(regressor)?|reg:quantileerror|quantreg", "quantile", None),
    (r"expectile|reg:expectileerror", "expectile", None),
    (r"(count:)?poisson(regressor)?", "tweedie", 1.0),
    (r"(reg:)?gamma(regressor)?", "tweedie", 2.0),
    (r"(reg:)?tweedie(regressor)?", "tweedie", None),
    (r".*(rank|survival|query|pairlogit).*|cox|phreg|lambdamart|stochasticfilter", "order", None),
]


def objective_of(model: Any) -> Objective:
    """Return the objective of a fitted model, seen through any wrappers around it."""
    model = core(model)
    if is_instance(model, "lightgbm.Booster", "lightgbm.LGBMModel"):
        return _of_lightgbm(getattr(model, "booster_", model))
    if is_instance(model, "xgboost.Booster", "xgboost.XGBModel"):
        return _of_xgboost(model)
    if is_instance(model, "catboost.CatBoost"):
        return _of_catboost(model)
    if is_instance(getattr(model, "model", None), "statsmodels.Model"):
        return _of_statsmodels(model)
    return _of_scikit_learn(model) if task_of(model) == "regressor" else Objective()


def _named(name: str, setting: Any = None) -> Objective:
    """Look a name up. ``setting`` is the level or the power, as numbers or as text."""
    for pattern, family, fixed in FAMILIES:
        if re.fullmatch(pattern, name.lower()):
            if family in ("centre", "order"):
                return Objective(name, family)
            numbers = re.findall(r"-?[\d.]+(?:[eE][-+]?\d+)?", str(fixed or setting))
            return Objective(name, family, tuple(map(float, numbers)))
    return Objective(name)


def _of_lightgbm(booster: Any) -> Objective:
    # The saved text has one name for each setting, whichever alias the user gave.
    text = booster.model_to_string(num_iteration=1)
    settings = dict(re.findall(r"^\[(\w+): (.*)\]$", text, re.MULTILINE))
    name = settings.get("objective", "custom")
    if name == "custom":
        return Objective()
    return _named(name, settings.get("tweedie_variance_power" if name == "tweedie" else "alpha"))


def _of_xgboost(model: Any) -> Objective:
    if callable(getattr(model, "objective", None)):  # the booster then names its default
        return Objective()
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    settings = json.loads(booster.save_config())["learner"]["objective"]
    name = settings.pop("name")
    return _named(name, settings)  # of those that have a parameter, it is the only number left


def _of_catboost(model: Any) -> Objective:
    if "params" not in model.get_metadata():  # a sum of models
        return Objective()
    # Such as "Quantile:alpha=0.9;delta=0".
    name, _, options = model.get_all_params()["loss_function"].partition(":")
    settings = dict(option.split("=") for option in options.split(";") if option)
    objective = _named(name, settings.get("variance_power", settings.get("alpha", 0.5)))
    # CatBoostRegressor undoes the link of a count, and the native class does not.
    is_native = not is_instance(model, "catboost.CatBoostRegressor")
    return Objective(name) if is_native and objective.family == "tweedie" else objective


def _of_statsmodels(results: Any) -> Objective:
    family = getattr(results.model, "family", results.model)
    setting = getattr(results, "q", getattr(family, "var_power", None))
    objective = _named(type(family).__name__, setting)
    return objective if objective.family else Objective()


def _of_scikit_learn(model: Any) -> Objective:
    """Read a regressor. Of one from elsewhere, nothing is known but that it returns numbers."""
    # Only a class that inherits its fit from scikit-learn is known to mean the same by a setting.
    bases = [base for base in type(model).__mro__ if base.__module__.startswith("sklearn.")]
    if not (bases and hasattr(bases[0], "fit")):
        return Objective()
    setting = getattr(model, "quantile", getattr(model, "power", getattr(model, "alpha", None)))
    names = [bases[0].__name__, getattr(model, "loss", ""), getattr(model, "criterion", "")]
    for name in names:
        if isinstance(name, str) and (objective := _named(name, setting)).family:
            return objective

    # An ensemble, or a regressor of a transformed y, estimates what all its members do.
    inner = getattr(model, "regressor_", getattr(model, "estimator_", None))
    members = getattr(model, "estimators_", [] if inner is None else [inner])
    objectives = [objective_of(member) for member in members]
    if len({(objective.family, objective.parameters) for objective in objectives}) > 1:
        return Objective()
    return objectives[0] if objectives else Objective("squared_error", "centre")
