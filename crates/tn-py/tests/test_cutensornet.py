"""Each way in which cuTensorNet's samples use contractions and decompositions, against NumPy."""

import gc
import logging
import pickle
import subprocess
import sys
import weakref
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tn
from tn import tensor
from tn.experimental import ContractDecomposeAlgorithm, ContractDecomposeInfo, contract_decompose

RING = "abx,bc,cdy,da->xy"
RING_SHAPES = [(4, 6, 2), (6, 5), (5, 3, 3), (3, 4)]


def arrays(*shapes: tuple[int, ...], seed: int = 0) -> list[Any]:
    random = np.random.default_rng(seed)
    return [random.normal(size=shape) + 1j * random.normal(size=shape) for shape in shapes]


def gradient_marks(count: int) -> Any:
    marks = np.zeros(count, tn.tensor_qualifiers_dtype)
    marks["requires_gradient"] = True
    return marks


@pytest.mark.parametrize(
    ("subscripts", "in_numpy", "shapes"),
    [
        ("pq,qr->rp", None, [(2, 5), (5, 3)]),
        ("zq,qb", None, [(2, 5), (5, 3)]),
        ("λμ,μξ->ξλ", "pq,qr->rp", [(2, 5), (5, 3)]),
        ("ppq,qq->qp", None, [(3, 3, 2), (2, 2)]),
        ("pq,pr,ps->s", None, [(3, 2), (3, 4), (3, 5)]),
        ("npq,nq->np", None, [(3, 2, 4), (3, 4)]),
        ("pq,qr", None, [(2, 4), (1, 3)]),
        ("...p,...p", None, [(2, 1, 3), (4, 3)]),
        ("...,...->", "pq,pq->", [(1, 4), (2, 4)]),
        ("p...,...q->qp", "prs,sq->qp", [(2, 3, 4), (4, 5)]),
    ],
)
def test_expressions(subscripts: str, in_numpy: str | None, shapes: Any) -> None:
    operands = arrays(*shapes)
    expected = np.einsum(in_numpy or subscripts, *operands)
    assert_allclose(tn.contract(subscripts, *operands), expected)
    with tn.Network(subscripts, *operands) as network:
        assert_allclose(network.contract(), expected)


def test_words_as_labels_and_a_conjugate() -> None:
    a, b = arrays((2, 3), (3, 4))
    marks = np.zeros(2, tn.tensor_qualifiers_dtype)
    marks["is_conjugate"][0] = 1
    found = tn.contract(a, ["row", "bond"], b, ["bond", "column"], ["column", "row"], qualifiers=marks)
    assert_allclose(found, (a.conj() @ b).T)


@pytest.mark.parametrize(
    "keywords",
    [
        *({"options": tn.NetworkOptions(memory_limit=limit)} for limit in ("900kb", 654321, "5%")),
        {"optimize": tn.OptimizerOptions(path=[(1, 3), (0, 2), (0, 1)])},
        {"optimize": tn.OptimizerOptions(slicing=(("b", 3), ("d", 1)))},
    ],
)
def test_options_and_the_plan_that_comes_back(keywords: Any, caplog: pytest.LogCaptureFixture) -> None:
    operands = arrays(*RING_SHAPES)
    with caplog.at_level(logging.INFO):
        found, (path, info) = tn.contract(RING, *operands, return_info=True, **keywords)
    assert_allclose(found, np.einsum(RING, *operands))
    assert len(path) == 3 and str(info) and caplog.records


def test_the_figures_of_a_given_path() -> None:
    operands = [np.broadcast_to(0.0, shape) for shape in [(7, 3), (3, 5), (5, 2)]]
    path, info = tn.contract_path("pq,qr,rs->ps", *operands, optimize={"path": [(0, 1), (0, 1)]})
    assert path == [(0, 1), (0, 1)]
    assert (info.opt_cost, info.largest_intermediate) == (2 * (7 * 3 * 5 + 7 * 5 * 2), 7 * 5)


def test_workers_share_the_slices_of_a_result_and_of_its_gradients() -> None:
    operands = arrays(*RING_SHAPES)
    [cotangent] = arrays((2, 3), seed=1)
    _, found = tn.Network(RING, *operands).contract_path({"samples": 2, "slicing": {"min_slices": 5}})
    sent = pickle.loads(pickle.dumps(found))
    network = tn.Network(RING, *operands, qualifiers=[{}, {"requires_gradient": True}, {}, {}])
    _, info = network.contract_path({"path": sent.path, "slicing": sent.slices})
    shares = [range(worker, info.num_slices, 3) for worker in range(3)]
    parts = [network.contract(slices=share) for share in shares]
    assert_allclose(sum(parts), np.einsum(RING, *operands))

    gradients: list[Any] = [network.gradients(cotangent, slices=share) for share in shares]
    others = [operands[index].conj() for index in (0, 2, 3)]
    assert_allclose(sum(one[1] for one in gradients), np.einsum("xy,abx,cdy,da->bc", cotangent, *others))
    for part, (unmarked, gradient, *_) in zip(parts, gradients, strict=True):
        # Each share is linear in the operand, which ties its gradient to its value.
        assert_allclose(np.vdot(gradient, operands[1]), np.vdot(cotangent, part))
        assert unmarked is None
    assert not np.any(network.gradients(cotangent, slices=[])[1])
    with pytest.raises(ValueError, match="slice"):
        network.gradients(cotangent, slices=[info.num_slices])
    with pytest.raises(ValueError, match="not both"):
        network.gradients(cotangent, slices=[0], checkpoint="unused")


def test_a_tuned_network_follows_new_and_changed_operands() -> None:
    operands = arrays(*RING_SHAPES, seed=1)
    with tn.Network(RING, *arrays(*RING_SHAPES), qualifiers=gradient_marks(4)) as network:
        network.contract_path({"samples": 3})
        network.autotune(iterations=1)
        network.reset_operands(*operands)
        for _ in range(2):
            result = network.contract(release_workspace=True)
            assert_allclose(result, np.einsum(RING, *operands))
            gradients: Any = network.gradients(result, release_workspace=True)
            assert_allclose(np.vdot(gradients[2], operands[2]), np.vdot(result, result))
            operands[2] -= 1e-3 * gradients[2]


def test_a_path_that_is_only_reported_leaves_the_plan_alone() -> None:
    network = tn.Network(RING, *arrays(*RING_SHAPES))
    network.contract_path({"slicing": ["b"]})
    first_slice = network.contract(slices=[0])
    _, info = network.contract_path({"slicing": ["c"]}, create_plan=False)
    assert info.slices == [("c", 1)]
    assert_allclose(network.contract(slices=[0]), first_slice)
    network.contract_path(info, create_plan=True)
    assert not np.allclose(network.contract(slices=[0]), first_slice)


def test_operands_that_are_reset_to_none_are_freed() -> None:
    a, b = arrays((3, 4), (4, 5))
    network = tn.Network("pq,qr", a, b, qualifiers=[{"is_constant": True}, {}])
    network.contract_path({"slicing": ["q"]})
    network.contract()
    held = [weakref.ref(a), weakref.ref(b)]
    network.reset_operands(None)
    del a, b
    gc.collect()
    assert [reference() for reference in held] == [None, None]
    a, b = arrays((3, 4), (4, 5), seed=1)
    network.reset_operand(0, a)
    for call in (network.contract, network.autotune, network.contract_scaled):
        with pytest.raises(RuntimeError, match="reset to None"):
            call()
    with pytest.raises(ValueError, match="operand 1"):
        network.reset_operands(a, b.T)
    network.reset_operands(a, b)
    assert_allclose(network.contract(slices=[3]), np.outer(a[:, 3], b[3]))


@pytest.mark.parametrize(
    "call",
    [
        lambda options: tn.contract(RING, *arrays(*RING_SHAPES), options=options),
        lambda options: tn.contract_decompose(f"{RING[:-2]}xk,ky", *arrays(*RING_SHAPES), options=options),
        lambda options: tensor.decompose("pqr->pk,kqr", np.ones((3, 4, 5)), options=options),
        lambda options: tensor.decompose(
            "p...->pk,k...", np.ones((3, 4, 5)), method={"max_extent": 2}, options=options
        ),
    ],
)
def test_a_refusal_for_memory_names_a_limit_that_does(call: Any) -> None:
    with pytest.raises(MemoryError) as caught:
        call({"memory_limit": 1, "device_id": "simd"})
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, tn.MemoryLimitExceeded)
    assert (error.limit, error.device_id, str(error)) == (1, "simd", str(caught.value))
    call({"memory_limit": error.requirement})
    with pytest.raises(tn.MemoryLimitExceeded):
        call({"memory_limit": error.requirement // 2})


@pytest.mark.parametrize("subscripts", ["pqrs->rkp,sqk", "pq...->pk,k...q", "...s->k...,sk"])
@pytest.mark.parametrize("method", [tensor.QRMethod(), tensor.SVDMethod(partition="V")])
def test_a_tensor_is_the_product_of_its_halves(subscripts: str, method: Any) -> None:
    [whole] = arrays((2, 3, 4, 5))
    left, *_, right = tensor.decompose(subscripts, whole, method=method, options={"handle": tn.Device()})
    operand, halves = subscripts.split("->")
    assert_allclose(np.einsum(f"{halves}->{operand}", left, right), whole)


@pytest.mark.parametrize(
    ("asked", "max_extent", "reported"),
    [
        (None, 2, "auto"),
        ("gesvd", 2, "gesvd"),
        ("gesvdj", 2, "direct"),
        ("gesvdp", 2, "direct"),
        ("gesvdr", 2, "randomized"),
        ("gesvdr", None, "direct"),
    ],
)
def test_svd_algorithms(asked: Any, max_extent: int | None, reported: str) -> None:
    a, b = arrays((30, 4), (4, 20))
    method = tensor.SVDMethod(algorithm=asked, max_extent=max_extent, abs_cutoff=1e-3, rel_cutoff=1e-6)
    _, values, _, info = tensor.decompose("pq->pk,kq", a @ b, method=method, return_info=True)
    assert_allclose(values, np.linalg.svd(a @ b)[1][: max_extent or 4])
    assert pickle.loads(pickle.dumps(info)).algorithm == reported
    assert info == tn.SVDInfo(20, max_extent or 4, info.discarded_weight)


QR: Any = {"qr_method": {}, "svd_method": False}
SVD: Any = {"qr_method": False, "svd_method": {"partition": "V"}}
BOTH: Any = ContractDecomposeAlgorithm(svd_method=tn.SVDMethod(partition="V"))


@pytest.mark.parametrize("algorithm", [None, QR, SVD, BOTH])
@pytest.mark.parametrize(
    ("subscripts", "whole", "shapes", "extent"),
    [
        ("lpb,bqr->lpb,bqr", "lpb,bqr->lpqr", [(4, 2, 3), (3, 2, 5)], 3),
        ("lpb,bqr,stpq->lsb,btr", "lpb,bqr,stpq->lstr", [(9, 2, 2), (2, 2, 7), (2, 2, 2, 2)], 8),
        (f"{RING[:-2]}xk,ky", RING, RING_SHAPES, 2),
        ("llpb,bqq->lpk,kq", "llpb,bqq->lpq", [(3, 3, 5, 1), (1, 4, 4)], 4),
        ("l...,r...->lk,kr", "lab,rb->lr", [(5, 2, 3), (4, 3)], 3),
        ("lb,br...->lk,kr...", "lb,brst->lrst", [(5, 2), (2, 3, 2, 2)], 2),
    ],
)
def test_a_network_is_the_product_of_its_halves(
    algorithm: Any, subscripts: str, whole: str, shapes: Any, extent: int
) -> None:
    operands = arrays(*shapes)
    left, *_, right, info = contract_decompose(subscripts, *operands, algorithm=algorithm, return_info=True)
    halves = subscripts.split("->")[1].replace("...", "st")
    assert_allclose(np.einsum(f"{halves}->{whole.split('->')[1]}", left, right), np.einsum(whole, *operands))
    first, second = halves.split(",")
    [axis] = [axis for axis, label in enumerate(first) if label in second]
    columns = np.moveaxis(left, axis, -1).reshape(-1, left.shape[axis])
    assert_allclose(columns.conj().T @ columns, np.eye(extent), atol=1e-13)
    assert isinstance(info, ContractDecomposeInfo) and info.optimizer_info is not None
    assert len(info.optimizer_info.path) == len(shapes) - 1
    assert (info.svd_info is None) == (info.svd_method is False)
    assert pickle.loads(pickle.dumps(info)).svd_info == info.svd_info


@pytest.mark.parametrize("qr_method", [False, {}])
def test_a_gate_is_truncated_as_by_numpy(qr_method: Any) -> None:
    operands = arrays((9, 2, 2), (2, 2, 7), (2, 2, 2, 2))
    algorithm = {"qr_method": qr_method, "svd_method": {"max_extent": 3}}
    u, s, vh, info = tn.contract_decompose(
        "lpb,bqr,stpq->lsb,btr", *operands, algorithm=algorithm, return_info=True
    )
    exact_u, exact_s, exact_vh = np.linalg.svd(np.einsum("lpb,bqr,stpq->lstr", *operands).reshape(18, 14))
    assert_allclose(s, exact_s[:3])
    assert_allclose((u * s).reshape(18, 3) @ vh.reshape(3, 14), (exact_u[:, :3] * s) @ exact_vh[:3])
    assert_allclose(info.svd_info.discarded_weight, (exact_s[3:] ** 2).sum() / (exact_s**2).sum())


def test_operands_are_promoted_before_their_qr() -> None:
    a, b = (array.real for array in arrays((5, 2), (2, 4)))
    q, r = contract_decompose("pq,qr->pq,qr", a.astype(np.float32), b)
    assert_allclose(q.T @ q, np.eye(2), atol=1e-14)
    assert_allclose(q @ r, a.astype(np.float32) @ b, atol=1e-14)


def test_a_bond_of_low_rank_is_compressed() -> None:
    algorithm = {"qr_method": False, "svd_method": {"abs_cutoff": 1e-10, "partition": "UV"}}
    left, values, right = contract_decompose(
        "lb,br->lb,br", np.ones((4, 3), int), np.ones((3, 5)), algorithm=algorithm
    )
    assert (left.shape, values, right.shape) == ((4, 1), None, (1, 5))
    assert_allclose(left @ right, np.full((4, 5), 3))


@pytest.mark.parametrize(
    ("subscripts", "keywords", "cause"),
    [
        ("pq,qr->pk,kr", {"algorithm": {"qr_method": False}}, "neither"),
        ("pq,qr->pk,kr", {"algorithm": {}, "method": {}}, "not both"),
        ("pq,qr->pk,kr", {"algorithm": {"qr_method": False, "svd_method": {"max_extent": 0}}}, "max_extent"),
        ("pq,qr->pr", {"algorithm": {}}, "two outputs"),
        ("pqs,qr->pk,kr", {"algorithm": {}}, "ranks"),
        ("pq,qr->pk,kz", {"algorithm": {}}, "'z'"),
        ("p...,...r->p...k,k...r", {}, "only one of the two outputs"),
        ("p...->pk,k...", {}, "1 operands, but there are 2"),
        ("pq,qr->pr,rq", {}, "already a label"),
        ("pq,qr->pq,pr", {"algorithm": {}}, "already a label"),
    ],
)
def test_mistakes_in_a_split_are_named(subscripts: str, keywords: Any, cause: str) -> None:
    with pytest.raises(ValueError, match=cause):
        tn.contract_decompose(subscripts, *arrays((5, 2), (2, 4)), **keywords)


def squared_norms(a: Any, b: Any) -> list[Any]:
    """The squared norm of `a @ b`, through each function that hands a call on to a framework."""
    return [
        (tn.contract("pq,qr", a, b) ** 2).sum(),
        (tn.Network(a, "pq", b, "qr", "pr").contract() ** 2).sum(),
    ] + [
        (halves[-1] ** 2).sum()
        for halves in (
            tn.decompose("p...->pk,k...", a @ b),
            tn.contract_decompose("pq,qr->pq,qr", a, b, method={"partition": "V", "max_extent": 2}),
            contract_decompose("pq,qr->pq,qr", a, b),
            contract_decompose("pq,qr->pq,qr", a, b, algorithm=BOTH, return_info=True)[:-1],
        )
    ]


def test_tensors_that_require_a_gradient_go_to_tn_torch() -> None:
    torch = pytest.importorskip("torch")
    a, b = (torch.tensor(array.real) for array in arrays((3, 2), (2, 2)))
    assert all(isinstance(norm, np.floating) for norm in squared_norms(a, b))
    with pytest.raises(TypeError, match=r"tn\.torch\.Network"):
        tn.Network("pq,qr", a, b).reset_operands(a.clone().requires_grad_(), b)
    for norm in squared_norms(a.requires_grad_(), b):
        assert_allclose(torch.autograd.grad(norm, a)[0], (2 * a @ b @ b.T).detach())


def test_tracers_go_to_tn_jax() -> None:
    jax = pytest.importorskip("jax")
    a, b = (jax.numpy.asarray(array.real, "float32") for array in arrays((3, 2), (2, 2)))
    assert all(isinstance(norm, np.floating) for norm in squared_norms(a, b))
    gradient = jax.jit(jax.grad(lambda a: sum(squared_norms(a, b))))(a)
    assert_allclose(gradient, 6 * 2 * a @ b @ b.T, rtol=1e-4)


def test_a_subclass_of_network_may_have_its_own_arguments() -> None:
    class Trace(tn.Network):
        def __init__(self, *, size: int) -> None:
            super().__init__("pp", np.eye(size))

    assert Trace(size=3).contract() == 3


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_a_framework_is_imported_only_on_first_use(framework: str) -> None:
    script = f"""
import importlib.util, sys, tn
assert "{framework}" not in sys.modules
sys.modules["{framework}"] = None
assert not hasattr(tn, "{framework}")
del sys.modules["{framework}"]
assert importlib.util.find_spec("{framework}") is None or callable(tn.{framework}.einsum)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
