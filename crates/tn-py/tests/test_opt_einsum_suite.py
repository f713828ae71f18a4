"""The tests of `contract` that ship inside opt_einsum, pointed at tn."""

import importlib
import inspect
import re
from typing import Any
from unittest import mock

import opt_einsum

import tn

original = opt_einsum.contract
# The suite tries every search that has a name, and cotengra adds its own names once any test imports it.
OWN_SEARCHES = {
    name: search
    for name, search in opt_einsum.paths._PATH_OPTIONS.items()
    if getattr(search, "func", search).__module__.startswith("opt_einsum")
}


def contract(*arguments: Any, use_blas: bool = True, **keywords: Any) -> Any:
    """The suite asks for its expected values with BLAS and the search off. Those stay opt_einsum's."""
    if not use_blas and keywords.get("optimize") is False:
        return original(*arguments, use_blas=False, **keywords)
    return tn.einsum(*arguments, **keywords)


for module in ("test_contract", "test_edge_cases", "test_input"):
    with (
        mock.patch.object(opt_einsum, "contract", contract),
        mock.patch.object(opt_einsum.paths, "_PATH_OPTIONS", OWN_SEARCHES),
    ):
        suite = importlib.import_module(f"opt_einsum.tests.{module}")
    for name, test in vars(suite).items():
        if name.startswith("test_") and re.search(r"\bcontract\b", inspect.getsource(test)):
            globals()[f"{module}_{name.removeprefix('test_')}"] = test
