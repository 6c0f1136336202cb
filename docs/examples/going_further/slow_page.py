"""
The root cause of a slow page
=============================

A page waits for the services that it calls, and they wait for others. When one service slows down,
so does every caller above it, and all of them look guilty. With the call graph as the ordering, a
service is credited only for the delay that the services below it do not explain.

The example is written for PetShop (Hardt et al., 2024; CC BY 4.0), a small shop into which its
authors put faults. ``benchmarks/petshop.py`` says where to get it. If there is no folder
``petshop`` here, a shop of five services is simulated instead.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from skasv import AsymmetricShapleyExplainer, ReliabilityWarning

# skasv warns of rows far outside the training data, and an incident always is one.
warnings.filterwarnings("ignore", "X lies far outside", ReliabilityWarning)

folder, page = Path("petshop"), "PetSite"


def simulate(n_rows, fault=0.0):
    """Return mean latencies in seconds. A ``fault`` delays the database."""
    own = np.random.default_rng(n_rows).lognormal(-4, 0.4, (5, n_rows))
    X = pd.DataFrame({"database": own[0] + fault, "cache": own[1]})
    X["search"] = 2 * X.database + X.cache + own[2]
    X["payments"] = own[3]
    return X.assign(PetSite=X.search + X.payments + own[4])


if folder.exists():
    callers = json.loads((folder / "causes.json").read_text())
    normal = pd.read_csv(folder / "normal.csv.gz").query("metric == 'latency'")
    incident = pd.read_csv(folder / "incidents.csv.gz").query("incident == 0").iloc[[2]]
else:
    callers = {"database": ["search"], "cache": ["search"], "search": [page], "payments": [page]}
    normal, incident = simulate(600), simulate(1, fault=0.2)

# %%
# Learn from normal traffic
# -------------------------
# There is no model to train: the output to explain is the page's own latency. A service is a cause
# of those that call it. Keep only the services that the page waits for, directly or not.

services = [page]
for service in services:
    services += [
        name for name, above in callers.items() if service in above and name not in services
    ]
graph = {name: [above for above in callers.get(name, []) if above in services] for name in services}

explainer = AsymmetricShapleyExplainer(lambda X: X[page], causal_ordering=graph, random_state=0)
result = explainer.fit(normal.dropna(subset=page)[services]).explain(incident[services])
print(result)

# %%
# The values add up to the page's delay beyond its usual latency. In the simulated shop, the search
# service has slowed down twice as much as the database, but the database gets the credit. The
# printout notes that the incident lies outside normal traffic, which is why the intervals are wide.
#
# What ASVs cannot find
# ---------------------
# They learn how a service affects its callers from its ups and downs in normal traffic. So:
#
# - **A cause that never moved is not found.** In PetShop most services were always 100% available,
#   and nothing shows what their failure does. The credit stays with the page or another caller.
#   The result names such a column and widens the intervals; treat the names as your suspects.
# - **The size of a credit is an extrapolation**, along the line that normal traffic shows. Queues,
#   retries and time-outs bend that line. Trust the ranking more than the seconds.
# - **A service that is not measured, or a call that is not in the graph,** passes its credit to
#   the first measured caller.
#
# The benchmarks page says how often the true cause is found in PetShop's incidents.

always_up = pd.DataFrame({"database": 100.0, "page": 100 - np.random.default_rng(0).random(600)})
explainer = AsymmetricShapleyExplainer(
    lambda X: X.page, causal_ordering=["database", "page"], random_state=0
)
outage = explainer.fit(always_up).explain(pd.DataFrame({"database": [40.0], "page": [45.0]}))
print(outage)

# sphinx_gallery_start_ignore
assert folder.exists() or result.feature_names[result.values.argmax()] == "database"
assert abs(outage.values[0, 0]) < 1
assert outage.interval()[1][0, 1] > 0
assert "'database'" in str(outage)
# sphinx_gallery_end_ignore
