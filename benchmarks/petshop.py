"""How often ASVs find the service behind an incident in PetShop.

    python benchmarks/petshop.py --data FOLDER

The data are the low-traffic scenario of Hardt et al. (2024; CC BY 4.0), from
https://github.com/amazon-science/petshop-root-cause-analysis, cut to the averages. FOLDER holds:

normal.csv.gz     time, metric, and a column for each service
incidents.csv.gz  the same, with the number of the incident
labels.csv        incident, target, metric, time and the authors' root_cause
causes.json       for each service, those that call it
"""

import json
import warnings
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from _cli import parser

from skasv import AsymmetricShapleyExplainer, ReliabilityWarning

PAGE = "PetSite"


def judge(folder: Path, metric: str, seed: int) -> pd.DataFrame:
    """Explain the first reading after each fault, and rank the services behind the page."""
    graph = nx.DiGraph(json.loads((folder / "causes.json").read_text()))
    normal, incidents, labels = (
        pd.read_csv(folder / name).query("metric == @metric", local_dict={"metric": metric})
        for name in ("normal.csv.gz", "incidents.csv.gz", "labels.csv")
    )
    services = [name for name in normal if name in nx.ancestors(graph, PAGE)] + [PAGE]
    labels = labels.set_index("incident")
    after = incidents[incidents.time >= incidents.incident.map(labels.time)].dropna(subset=PAGE)
    rows = after.drop_duplicates("incident").set_index("incident")[services]
    normal = normal.dropna(subset=PAGE)[services]

    explainer = AsymmetricShapleyExplainer(
        lambda X: X[PAGE], causal_ordering=graph.subgraph(services), random_state=seed
    )
    with warnings.catch_warnings(action="ignore", category=ReliabilityWarning):
        result = explainer.fit(normal).explain(rows)
    worse = 1 if metric == "latency" else -1
    values = pd.DataFrame(worse * result.values, rows.index, services).drop(columns=PAGE)
    errors = pd.DataFrame(result.uncertainty, rows.index, services)
    found = []
    for incident, cause in labels.root_cause[rows.index].items():
        own = values.loc[incident]
        found.append(
            {
                "cause": cause,
                "rank": (own >= own[cause]).sum() if cause in own else np.inf,
                "value": own.get(cause, np.nan),
                "uncertainty": errors.loc[incident].get(cause, np.nan),
                "never moved": cause in normal and normal[cause].nunique() <= 1,
            }
        )
    return pd.DataFrame(found, rows.index)


def main() -> None:
    options = parser(__doc__, data=True)
    options.add_argument("--seed", type=int, default=0)
    given = options.parse_args()
    if given.data is None:
        options.error("Pass --data. --help says where to get it.")
    for metric in ("latency", "availability"):
        found = judge(given.data, metric, given.seed)
        print(found.round(3).to_string())
        first, top = (found["rank"] == 1).sum(), (found["rank"] <= 3).sum()
        print(f"{metric}: first in {first} and among three in {top} of {len(found)} incidents\n")


if __name__ == "__main__":
    main()
