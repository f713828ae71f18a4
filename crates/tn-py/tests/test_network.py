"""cuTensorNet's interface."""

import gc
import logging
import mmap
import pickle
import weakref
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tn

CHAIN = "ij,jk,kl->il"
A, B, C = (
    np.random.default_rng(seed).standard_normal(shape) for seed, shape in enumerate([(9, 4), (4, 8), (8, 3)])
)


def grid(side: int) -> list[Any]:
    """A square lattice with bonds of extent 2, as shapes and labels."""
    arguments: list[Any] = []
    for x, y in np.ndindex(side, side):
        near = [(x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1)]
        bonds = [frozenset([(x, y), other]) for other in near if 0 <= min(other) <= max(other) < side]
        arguments += [[2] * len(bonds), bonds]
    return [*arguments, []]


def test_a_network_s_life() -> None:
    a = A.copy()
    with tn.Network(CHAIN, a, B, C, options={"blocking": "auto"}) as network:
        path, info = network.contract_path(
            {"samples": 0, "cost_function": tn.OptimizerCost.FLOPS, "smart": 1}
        )
        assert path == info.path == [(1, 2), (0, 1)]
        assert (info.opt_cost, info.largest_intermediate, info.num_slices) == (2 * (96 + 108), 27, 1)
        assert info.intermediate_modes == [("j", "l"), ("i", "l")]
        network.autotune(iterations=1)
        assert_allclose(network.contract(), A @ B @ C)
        a *= 2
        assert_allclose(network.contract(release_workspace=True), 2 * A @ B @ C)
        network.reset_operands(np.asfortranarray(-A), B, C)
        assert_allclose(network.contract(), -A @ B @ C)
        with pytest.raises(ValueError, match="operand 2 has shape"):
            network.reset_operands(A + 1, B, C.T)
        assert_allclose(network.contract(), -A @ B @ C)
    with pytest.raises(RuntimeError, match="freed"):
        network.contract()


def test_operands_live_as_long_as_the_network_uses_them() -> None:
    a = A.copy()
    held, network = weakref.ref(a), tn.Network("ij->", a)
    del a
    assert held() is not None
    network.free()
    assert held() is None


def test_slices_add_up() -> None:
    network = tn.Network(CHAIN, A, B, C)
    _, info = network.contract_path(tn.OptimizerOptions(path=[(0, 1), (0, 1)], slicing=[("j", 1), ("k", 4)]))
    assert (info.slices, info.num_slices) == ([("j", 1), ("k", 4)], 8)
    parts = [network.contract(slices=part) for part in (range(3), [3, 4, 7], range(6, 4, -1), [])]
    assert_allclose(sum(parts), A @ B @ C)
    assert not np.allclose(parts[0], A @ B @ C)
    for wrong in ([8], [-1]):
        with pytest.raises(ValueError, match="slice"):
            network.contract(slices=wrong)


def test_slices_keep_the_user_s_labels() -> None:
    i, j, k = ((0, n) for n in range(3))
    result, (_, info) = tn.contract(A, [i, j], B, [j, k], optimize={"slicing": [j, (k, 4)]}, return_info=True)
    assert (info.slices, info.intermediate_modes) == ([(j, 1), (k, 4)], [(i, k)])
    assert_allclose(result, A @ B)


def test_qualifiers_and_gradients() -> None:
    a, b, cotangent = A + 1j * A[::-1], B - 2j * B[::-1], np.ones((9, 3)) + 1j
    qualifiers = np.zeros(3, tn.tensor_qualifiers_dtype)
    qualifiers[0]["is_conjugate"] = qualifiers[1]["requires_gradient"] = 1
    network = tn.Network(CHAIN, a, b, C, qualifiers=qualifiers)
    assert_allclose(network.contract(), a.conj() @ b @ C)
    first, second, third = network.gradients(cotangent)
    assert first is None and second is not None and third is None
    assert_allclose(second, a.T @ cotangent @ C.T)


def test_work_on_constants_is_kept() -> None:
    a = A.copy()
    network = tn.Network(CHAIN, a, B, C, qualifiers=[{"is_constant": True}, {"is_constant": True}, {}])
    network.contract_path([(0, 1), (0, 1)])
    network.contract()
    a[:] = 0
    assert_allclose(network.contract(), A @ B @ C)


def test_a_scaled_result_passes_the_floating_range() -> None:
    mantissa, exponent = tn.Network("i,i,i->", *[np.full(4, 2.0**600)] * 3).contract_scaled()
    assert np.log2(mantissa) + exponent == 1802


@pytest.mark.parametrize("wide", [tn.ComputeType.COMPUTE_64F, 16, "float64"])
def test_compute_type(wide: Any) -> None:
    operands = [np.array([value], np.float32) for value in (2.0**100, 2.0**100, 2.0**-100)]
    with pytest.warns(RuntimeWarning, match="overflow"):
        assert tn.contract("i,i,i->", *operands, optimize=[(0, 1), (0, 1)]) == np.inf
    result = tn.contract("i,i,i->", *operands, optimize=[(0, 1), (0, 1)], options={"compute_type": wide})
    assert_array_equal(result, np.float32(2.0**100), strict=True)


@pytest.mark.parametrize("limit", [20_000, 2e4, "20 kB"])
def test_a_memory_limit_slices(limit: Any) -> None:
    _, info = tn.contract_path(
        *grid(10), shapes=True, options={"memory_limit": limit}, optimize={"samples": 1}
    )
    assert info.num_slices > 1 and info.peak_bytes <= 20_000


def test_a_search_repeats_and_takes_every_option() -> None:
    options = tn.OptimizerOptions(
        samples=2,
        seed=3,
        method="partition",
        path=tn.PathFinderOptions(
            num_partitions=4,
            cutoff_size=5,
            algorithm=tn.GraphAlgo.KWAY,
            imbalance_factor=200,
            num_iterations=3,
            num_cuts=2,
        ),
        slicing=tn.SlicerOptions(
            disable_slicing=0,
            memory_model=tn.MemoryModel.HEURISTIC,
            memory_factor=50,
            min_slices=4,
            slice_factor=2,
            max_width=4.0,
        ),
        reconfiguration={"num_iterations": 10, "num_leaves": 4},
    )
    first, second = (tn.contract_path(*grid(5), shapes=True, optimize=options)[1] for _ in range(2))
    assert first == second
    assert first.samples == 2 and first.num_slices >= 4 and first.width <= 4


def test_a_plan_pickles_draws_and_is_reused() -> None:
    _, info = tn.contract_path(CHAIN, A, B, C, optimize={"path": [(0, 1), (0, 1)], "slicing": "k"})
    copy = pickle.loads(pickle.dumps(info))
    assert (str(copy), copy.to_json(), copy.slices) == (str(info), info.to_json(), [("k", 1)])
    assert ElementTree.fromstring(copy._repr_svg_()).tag.endswith("svg")
    assert len(copy.step_table().splitlines()) == 3
    result, (path, reused) = tn.contract(CHAIN, A, B, C, optimize=copy, return_info=True)
    assert (path, reused.slices) == (info.path, info.slices)
    assert_allclose(result, A @ B @ C)


def test_devices() -> None:
    device = pickle.loads(pickle.dumps(tn.Device("simd", threads=1)))
    assert (device.name, device.threads) == ("simd", 1)
    for options in ({"handle": device}, {"handle": [device, tn.Device()]}, {"device_id": "simd"}):
        assert_allclose(tn.contract(CHAIN, A, B, C, options=options, optimize={"slicing": "j"}), A @ B @ C)


def test_logs_go_to_logging(caplog: pytest.LogCaptureFixture) -> None:
    tn.contract_path(CHAIN, A, B, C)
    assert not caplog.records
    caplog.set_level(logging.INFO)
    tn.contract_path(CHAIN, A, B, C)
    tn.contract_path(CHAIN, A, B, C, options={"logger": logging.getLogger("mine")})
    assert {record.name for record in caplog.records if "planned log2_cost=" in record.message} == {
        "tn",
        "mine",
    }


class Allocator:
    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.live: dict[int, Any] = {}

    def memalloc(self, size: int) -> Any:
        if self.kind == "raises":
            raise MemoryError("the pool is empty")
        if self.kind == "buffer":
            return self.live.setdefault(len(self.live), bytearray(size))
        memory = mmap.mmap(
            -1, size, prot=0 if self.kind == "not the host's" else mmap.PROT_READ | mmap.PROT_WRITE
        )
        address = np.frombuffer(memory, np.uint8).ctypes.data
        self.live[address] = memory
        return tn.MemoryPointer(
            address, size // (2 if self.kind == "short" else 1), lambda: self.live.pop(address)
        )


@pytest.mark.parametrize("kind", ["pointer", "buffer"])
def test_workspace_comes_from_the_allocator(kind: str) -> None:
    allocator = Allocator(kind)
    with tn.Network(CHAIN, A, B, C, options=tn.NetworkOptions(allocator=allocator)) as network:
        assert_allclose(network.contract(), A @ B @ C)
        assert any(any(bytes(memory)) for memory in allocator.live.values())
    gc.collect()
    assert kind == "buffer" or not allocator.live


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"options": {"allocator": Allocator("raises")}}, MemoryError, "the pool is empty"),
        ({"options": {"allocator": Allocator("short")}}, ValueError, "asked for"),
        ({"options": {"allocator": Allocator("not the host's")}}, ValueError, "host memory"),
        ({"options": {"allocator": 3}}, TypeError, "memalloc"),
        ({"options": {"memory_limit": 10}}, MemoryError, "the least that would do"),
        ({"options": {"memory_limit": "lots"}}, ValueError, "memory_limit"),
        ({"options": {"memory_limit": -1.0}}, ValueError, "memory_limit"),
        ({"options": {"memory_limit": [1]}}, TypeError, "memory_limit"),
        ({"options": {"blocking": False}}, ValueError, "blocking"),
        ({"options": {"compute_type": 1}}, ValueError, "ComputeType"),
        ({"options": {"device_id": "tpu"}}, ValueError, "unknown device"),
        ({"options": {"device_id": 99}}, (ValueError, RuntimeError), "cuda"),
        ({"options": {"logger": "tn"}}, TypeError, "logger"),
        ({"options": {"memory": 1}}, TypeError, "memory"),
        ({"optimize": {"samples": -1}}, ValueError, "invalid samples"),
        ({"optimize": {"samples": "many"}}, TypeError, "invalid samples"),
        ({"optimize": {"time": float("nan")}}, ValueError, "invalid time"),
        ({"optimize": {"slicing": ["z"]}}, ValueError, "no label 'z'"),
        ({"optimize": {"reconfiguration": {"num_leaves": 99}}}, ValueError, "num_leaves"),
        ({"qualifiers": [{}]}, ValueError, "1 qualifiers"),
        ({"qualifiers": [{"conj": 1}] * 3}, TypeError, "is_conjugate"),
        ({"stream": 1}, ValueError, "stream"),
    ],
)
def test_errors_name_their_cause(keywords: Any, error: type[Exception], message: str) -> None:
    with pytest.raises(error, match=message):
        tn.contract(CHAIN, A, B, C, **keywords)


def test_runs_see_writes_to_operands_that_had_to_be_copied() -> None:
    swapped, other = np.ones(3, ">f8"), np.full(3, 5, ">f8")
    network = tn.Network("i,i", swapped, np.ones(3))
    swapped[:] = 2
    assert network.contract() == 6
    network.reset_operand(0, other)
    other[0] = 0
    assert network.contract() == 10
    network.reset_operand(0, np.ones(3))
    assert network.contract() == 3


def test_a_network_that_reports_to_its_owner_is_collected() -> None:
    class Owner:
        def report(self, stage: str, fraction: float) -> None: ...

    owner: Any = Owner()
    owner.network = tn.Network("i,i", np.ones(3), np.ones(3), options={"progress": owner.report})
    alive = weakref.ref(owner)
    del owner
    gc.collect()
    assert alive() is None


def test_a_misspelt_option_is_refused() -> None:
    with pytest.raises(AttributeError):
        tn.OptimizerOptions().sample = 4  # type: ignore[attr-defined]
