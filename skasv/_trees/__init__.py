"""Tree ensembles and linear models, read into arrays that are far quicker than calling them.

An explanation evaluates a model thousands of times for each row, and most of a library's time goes
into building and checking tables. So ``fit`` reads the model, checks the reading against the
model's own predictions, and keeps it as a ``Shortcut``. A model that cannot be read, or that fails
the check, is called as a black box. Either way the values are the same.

A row passes through these forms, which have the same names in every module:

- *codes*: the table's cells as floats (see ``_table``);
- *numbers*: what the model's library gets, after a Pipeline's steps and its own coding and
  rounding. Each comes from one column, unless a step mixes columns;
- *inputs*: what splits compare and coefficients multiply. They are the numbers, but for the
  statistics that CatBoost looks up and the ranks of categories;
- *scores*: the sums of leaves or terms, without the intercept;
- *outputs*: the response that is explained, after the link and any calibration.

The modules do three jobs:

- reading and checking a model: ``_learn``, with ``_unwrap``, ``_readers``, ``_join``, ``_sources``
  and ``_cells``. ``_read`` describes the arrays;
- scoring completed rows: ``_shortcut``, with ``_bins`` for small trees, ``_linear`` for linear
  models and ``_folded`` for all others. ``_flat`` is a plain view for the learned game;
- exact marginal values: ``_exact``, with ``_leaf_games``, ``_symmetric`` and ``_combined`` for the
  three kinds of trees, which all weigh coalitions by ``_path_weights``. ``_leaf_pairs`` gives
  interactions, and shares ``_leaf_paths`` with ``_leaf_games``.

Importing numba takes a second, so modules with compiled code are imported on first use.
"""
