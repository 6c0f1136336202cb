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

explainer = AsymmetricShapleyExplainer(model, causal_ordering=[0, 1, ...], random_state=0).fit(X)
ordered = explainer.explain(patient)

# %%
# A second explainer has no ordering, and reuses what the first has learned. Each column of the
# output leads from the average prediction to this patient's, and each ± is one standard error.

plain = AsymmetricShapleyExplainer(model, sampler=explainer.sampler_, random_state=0).fit(X)
unordered = plain.explain(patient)

print("Why does the model expect this patient's diabetes to progress so far?\n")
print(f"{'':18}{'no ordering':>14}{'causes first':>14}")
print(f"{'average patient':18}{unordered.base_values[0]:14.0f}{ordered.base_values[0]:14.0f}")
for i, name in enumerate(names):
    cells = [f"{r.values[0, i]:+z.0f} ± {r.uncertainty[0, i]:.0f}" for r in (unordered, ordered)]
    print(f"{name:18}{cells[0]:>14}{cells[1]:>14}")
print(f"{'this patient':18}{unordered.predictions[0]:14.0f}{ordered.predictions[0]:14.0f}")

gain = round(ordered.values[0, 1]) - round(unordered.values[0, 1])
print(f"\nAs a cause, body mass gets {gain} more: the credit that it shared with its effects.")

# sphinx_gallery_start_ignore
assert gain > 2 * ordered.uncertainty[0, 1]
# sphinx_gallery_end_ignore
