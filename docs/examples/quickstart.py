"""
Quickstart
==========

Explain a model of diabetes progression, with causes ahead of their effects. This script needs no
optional package.
"""

from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skasv import AsymmetricShapleyExplainer

data = load_diabetes(scaled=False)
X_train, X_test, y_train, y_test = train_test_split(data.data, data.target, random_state=0)
model = make_pipeline(StandardScaler(), Ridge()).fit(X_train, y_train)

# %%
# ``fit`` learns how the features depend on each other. The model is left as it is.

explainer = AsymmetricShapleyExplainer(
    model,
    # Age and sex come first, then body mass, then blood pressure and the blood tests s1 to s6.
    causal_ordering=[["age", "sex"], "bmi", ...],
    # Groups of one give an array's columns their names. A data frame needs none.
    groups={name: [position] for position, name in enumerate(data.feature_names)},
    random_state=0,
).fit(X_train)

# %%
# Local values explain single predictions.

print("Why did three patients get their predictions? Each column adds up.\n")
print(explainer.explain(X_test[:3]))

# %%
# Global values share out the model's fit, here the fall in squared error on held-out patients.

print(f"\nWhat does the model owe its fit to? With {len(X_test)} patients, the errors are wide.\n")
print(explainer.explain_global(X_test, y_test))
