"""tn inside JAX: contractions, decompositions and energies under `jit`, `grad`, `jvp` and `vmap`."""
