"""
Four kinds of values
====================

Compare marginal, conditional, asymmetric and causal values on daily bike rentals.

The model reads neither the season, which causes the weather, nor the felt temperature, which
follows from it. The four kinds of value differ in which of those two they credit.

The data are the daily file of UCI Bike Sharing (Fanaee-T and Gama, 2013),
https://archive.ics.uci.edu/dataset/275. Pass ``--data FOLDER`` to use them. Without that, as here,
the script generates days like them.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from skasv import AsymmetricShapleyExplainer, plot

WEATHER = ["temperature", "humidity", "wind"]
LAYERS = [["trend", "season"], WEATHER, "felt temperature"]


def generate_days(n_days=731):
    """Return made-up days with the columns and units of the real file."""
    rng = np.random.default_rng(0)
    day = np.arange(1, n_days + 1)
    front, *noise = rng.normal(size=(6, n_days))  # a weather front, which no column records
    temp = 0.5 - 0.23 * np.cos(2 * np.pi * day / 365.25) - 0.03 * front + 0.06 * noise[0]
    hum = 0.63 + 0.07 * front + 0.1 * noise[1]
    wind = 0.19 * np.exp(0.2 * front + 0.3 * noise[2])
    atemp = 0.05 + 0.9 * temp - 0.1 * wind + 0.02 * noise[3]
    cnt = 2600 + 5 * day + 5500 * temp.clip(max=0.7) - 3000 * hum - 4000 * wind + 500 * noise[4]
    return pd.DataFrame(
        {"instant": day, "temp": temp, "atemp": atemp, "hum": hum, "windspeed": wind, "cnt": cnt}
    )


def features(days):
    angle = 2 * np.pi * days["instant"] / 365.25
    return pd.DataFrame(
        {
            "trend": days["instant"],
            "cos": np.cos(angle),
            "sin": np.sin(angle),
            "temperature": days["temp"],
            "humidity": days["hum"],
            "wind": days["windspeed"],
            "felt temperature": days["atemp"],
        }
    )


parser = argparse.ArgumentParser(description="Compare four kinds of value on daily bike rentals.")
parser.add_argument("--data", type=Path, help="a folder with bike_sharing.csv (UCI's day.csv)")
folder = parser.parse_args().data
days = pd.read_csv(folder / "bike_sharing.csv") if folder else generate_days()
X_train, X_test, y_train, _ = train_test_split(
    features(days), days["cnt"], test_size=60, random_state=0
)

# %%
# The model reads the trend and the weather, and nothing else.

model = make_pipeline(
    make_column_transformer(("passthrough", ["trend", *WEATHER])),
    GradientBoostingRegressor(random_state=0),
).fit(X_train, y_train)

# %%
# The four kinds differ only in their settings. The last three share one fitted sampler.


def fit(**settings):
    return AsymmetricShapleyExplainer(
        model, groups={"season": ["cos", "sin"]}, max_evals=2000, random_state=0, **settings
    ).fit(X_train)


conditional = fit()
sampler = conditional.sampler_
explainers = {
    "marginal": fit(sampler="marginal"),
    "conditional": conditional,
    "asymmetric": fit(sampler=sampler, causal_ordering=LAYERS),
    # The date lies behind the whole first layer, and weather fronts behind the second.
    "causal": fit(sampler=sampler, causal_ordering=LAYERS, confounding=True, direction="symmetric"),
}
results = {kind: explainer.explain(X_test) for kind, explainer in explainers.items()}

sizes = pd.DataFrame({kind: result.to_frame().abs().mean() for kind, result in results.items()})
print(f"Mean absolute value, in rentals a day\n{sizes.round()}")

# %%
# Marginal values credit neither the season nor the felt temperature, and conditional values credit
# both. Asymmetric and causal values credit the cause and not the effect.

title = "UCI Bike Sharing" if folder else "Generated data"
plot.bar(results).set(title=title, xlabel="Mean absolute value, in rentals a day")
plt.show()

# sphinx_gallery_start_ignore
cause, effect = sizes.loc["season"], sizes.loc["felt temperature"]
assert cause["asymmetric"] > cause["causal"] > cause["marginal"] == 0
assert effect[["marginal", "causal", "asymmetric"]].max() < 1e-9
assert min(cause["conditional"], effect["conditional"]) > 100
# sphinx_gallery_end_ignore
