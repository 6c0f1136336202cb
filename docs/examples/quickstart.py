"""
Quickstart
==========

What does a causal ordering change? This script explains one patient's prediction twice, without an
ordering and with one. It needs no optional package.

The table is scikit-learn's copy of the diabetes study of Efron, Hastie, Johnstone and Tibshirani
(2004): 442 patients, and how far their disease had progressed a year later.
"""

from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge

from skasv import AsymmetricShapleyExplainer

X, y = load_diabetes(return_X_y=True, scaled=False)
X = X[:, [0, 2, 3, 6, 8]]
names = ["age", "body mass", "blood pressure", "HDL cholesterol", "triglycerides"]
model = Ridge().fit(X, y)
patient = X[[X[:, 1].argmax()]]  # the one with the highest body mass index

# %%
# An ordering lists causes before their effects, by position or, for a data frame, by name. Here age
# comes first, then body mass, and ``...`` stands for the rest. ``fit`` learns how the features
# depend on each other, and leaves the model as it is.

unordered = AsymmetricShapleyExplainer(model, random_state=0).fit(X).explain(patient)
explainer = AsymmetricShapleyExplainer(model, causal_ordering=[0, 1, ...], random_state=0)
ordered = explainer.fit(X).explain(patient)

print(f"The model predicts {ordered.predictions[0]:.0f} for one patient. Why?\n")
print(f"{'':18}{'no ordering':>14}{'causes first':>14}")
print(f"{'average patient':18}{unordered.base_values[0]:14.0f}{ordered.base_values[0]:14.0f}")
for i, name in enumerate(names):
    cells = [f"{r.values[0, i]:+.0f} ± {r.uncertainty[0, i]:2.0f}" for r in (unordered, ordered)]
    print(f"{name:18}{cells[0]:>14}{cells[1]:>14}")
print(f"{'this patient':18}{unordered.predictions[0]:14.0f}{ordered.predictions[0]:14.0f}")
import numpy as np  #X
big=np.argsort(-X[:,1])[:14]; print(big, X[big].round(1), explainer.transform(X[big]).round(), AsymmetricShapleyExplainer(model, random_state=0).fit(X).transform(X[big]).round(),sep="\n")  #X
