"""Plans that are remembered, saved, or taken from other libraries."""

import copy
import dataclasses
import json
import logging
import pickle
from pathlib import Path
from typing import Any

import cotengra
import numpy as np
import opt_einsum
import pytest
from numpy.testing import assert_allclose

import tn
from test_peers import ARRAYS, EQUATION, EXPECTED, INPUTS, OUTPUT, SIZES

# As `tn plan 'ab,bc,cd->ad' --shapes 6x2,2x6,6x2 --min-slices 2 --out plan.json` wrote it.
PROGRAM_PLAN = '{"version":1,"network":"fnv1a:c4783e51bf78ee82","path":[[1,2],[0,1]],"slices":[["d",1]]}'
CHAIN = [np.random.default_rng(0).random(shape) for shape in [(6, 2), (2, 6), (6, 2)]]


def test_an_optimizer_searches_once(tmp_path: Path, caplog: pytest.LogCaptureFixture) -> None:
    def searches(optimizer: tn.Optimizer, sizes: Any = SIZES) -> bool:
        caplog.clear()
        with caplog.at_level(logging.INFO, "tn"):
            optimizer(INPUTS, OUTPUT, sizes)
        return "planned" in caplog.text

    optimizer = tn.Optimizer()
    assert [searches(optimizer) for _ in range(2)] == [True, False]
    assert searches(optimizer, dict.fromkeys(SIZES, 5))
    optimizer.seed = 1
    assert searches(optimizer)
    assert searches(tn.Optimizer()) and searches(copy.deepcopy(optimizer))
    forgetful = tn.Optimizer(cache=None)
    assert searches(forgetful) and searches(forgetful)

    assert searches(tn.Optimizer(cache=tmp_path))
    assert not searches(tn.Optimizer(cache=str(tmp_path)))
    assert not searches(pickle.loads(pickle.dumps(tn.Optimizer(cache=tn.PlanCache(tmp_path)))))
    with pytest.raises(TypeError, match="invalid cache"):
        searches(tn.Optimizer(cache=3))  # type: ignore[arg-type]


def test_tn_s_own_calls_take_a_cache() -> None:
    cache = tn.PlanCache()
    for _ in range(2):
        assert_allclose(tn.contract(EQUATION, *ARRAYS, options={}, optimize={"cache": cache}), EXPECTED)
    assert (cache.num_plans, cache.folder) == (1, None)


def test_plan_files_go_both_ways(tmp_path: Path) -> None:
    file = tmp_path / "plan.json"
    file.write_text(PROGRAM_PLAN, "utf-16")
    saved = json.loads(PROGRAM_PLAN)
    result, (path, info) = tn.contract("ab,bc,cd->ad", *CHAIN, optimize=file, return_info=True)
    assert_allclose(result, np.linalg.multi_dot(CHAIN))
    assert (path, info.slices) == ([*map(tuple, saved["path"])], [*map(tuple, saved["slices"])])
    info.save(file)
    assert json.loads(file.read_text()) == saved
    assert_allclose(tn.einsum("ab,bc,cd->ad", *CHAIN, optimize=str(file)), result)
    with pytest.raises(ValueError, match="another network"):
        tn.contract(EQUATION, *ARRAYS, optimize=file)
    with pytest.raises(FileNotFoundError):
        tn.contract(EQUATION, *ARRAYS, optimize=tmp_path / "absent.json")
    with pytest.raises(OSError, match="folder does not exist"):
        info.save(tmp_path / "absent" / "plan.json")


@pytest.mark.parametrize("num_sliced", [0, 3])
def test_a_cotengra_tree_is_followed_under_any_labels(num_sliced: int) -> None:
    tree = cotengra.array_contract_tree(INPUTS, OUTPUT, SIZES, optimize="greedy", canonicalize=False)
    for label in list(SIZES)[:num_sliced]:
        tree.remove_ind_(label)
    labels = [[("bond", label) for label in term] for term in [*INPUTS, OUTPUT]]
    arguments = [*(item for pair in zip(ARRAYS, labels, strict=False) for item in pair), labels[-1]]
    result, (path, info) = tn.contract(*arguments, optimize=tree, return_info=True)
    assert_allclose(result, EXPECTED)
    assert [sorted(step) for step in path] == [sorted(step) for step in tree.get_path()]
    assert set(info.slices) == {(("bond", label), 1) for label in tree.sliced_inds}
    assert info.num_slices == tree.nslices
    assert_allclose(tn.einsum(EQUATION, *ARRAYS, optimize=tree), EXPECTED)
    with pytest.raises(ValueError, match=r"another network|invalid path"):
        tn.contract("ab,bc,cd->ad", *CHAIN, optimize=tree)


def test_a_tree_that_projects_is_refused() -> None:
    tree = cotengra.array_contract_tree(INPUTS, OUTPUT, SIZES, optimize="greedy", canonicalize=False)
    tree.remove_ind_(INPUTS[0][0], project=0)
    with pytest.raises(ValueError, match="projects"):
        tn.contract(EQUATION, *ARRAYS, optimize=tree)


@pytest.mark.parametrize(
    "make", [cotengra.GreedyOptimizer, opt_einsum.DynamicProgramming, lambda: opt_einsum.paths.greedy]
)
def test_other_libraries_optimisers_plan_for_every_call(make: Any) -> None:
    assert_allclose(tn.einsum(EQUATION, *ARRAYS, optimize=make()), EXPECTED)
    odd = [np.arange(9.0).reshape(3, 3), np.ones((1, 4)), np.arange(12.0).reshape(3, 4)]
    assert_allclose(tn.contract("ii,ij,ij->j", *odd, optimize=make()), np.einsum("ii,ij,ij->j", *odd))
    assert tn.contract("ii", odd[0], optimize=make()) == 12
    triangle = tn.Model("MARKOV 3 2 2 2 3 2 0 1 2 1 2 2 0 2" + " 4 2 1 1 2" * 3)
    assert triangle.log10_z(optimize=make()) == pytest.approx(np.log10(28))


def test_an_optimiser_s_slices_and_exceptions_come_through() -> None:
    hyper = cotengra.HyperOptimizer(
        methods=["greedy"], max_repeats=2, optlib="random", parallel=False, slicing_opts={"target_slices": 4}
    )
    result, (_, info) = tn.contract(EQUATION, *ARRAYS, optimize=hyper, return_info=True)
    assert_allclose(result, EXPECTED)
    assert info.num_slices == hyper.get_tree().nslices >= 4

    def interrupted(*_: Any) -> None:
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tn.einsum(EQUATION, *ARRAYS, optimize=interrupted)


@pytest.mark.parametrize(
    ("group", "kind"),
    [
        ("", tn.OptimizerOptions),
        ("path.", tn.PathFinderOptions),
        ("slicing.", tn.SlicerOptions),
        ("reconfiguration.", tn.ReconfigOptions),
    ],
)
def test_the_option_classes_have_the_library_s_fields(group: str, kind: Any) -> None:
    with pytest.raises(ValueError, match="not one of") as refusal:
        tn._tn.plan("i", [[2]], "float64", {}, {f"{group}unknown": 1})
    names = str(refusal.value).split("one of ")[1].split(", ")
    assert sorted(names) == sorted(field.name for field in dataclasses.fields(kind))
