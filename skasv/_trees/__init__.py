"""Tree ensembles and linear models as arrays, and the kernels that evaluate them."""
