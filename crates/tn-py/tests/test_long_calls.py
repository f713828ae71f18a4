"""Ctrl-C, progress, threads and `fork`."""

import multiprocessing
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tn
from test_network import grid

CUBE = np.ones((2, 2, 2))
# 2^45 tiny slices, or a search with a budget of a day: neither ends unless it is stopped.
RING = [item for i in range(30) for item in (CUBE, [i, (i + 1) % 30, 30 + i % 15])]
ENDLESS_RUN = {"method": "greedy", "slicing": list(range(45))}
ENDLESS_SEARCH = {"time": 86400}


def deep_circuit(num_qubits: int, num_layers: int, angle: Any = 0.7) -> tn.Circuit:
    """It entangles all its qubits, and takes many seconds by any method."""
    circuit = tn.Circuit(num_qubits)
    for layer in range(num_layers):
        for qubit in range(num_qubits):
            circuit.rx(angle, qubit).rzz(1.1, qubit, (qubit + 1 + layer % 5) % num_qubits)
    return circuit


# Each prepares a call, so that the signal does not come while the circuit is being built.
LONG_CIRCUIT_JOBS: dict[str, Callable[[], Callable[[], object]]] = {
    "shots": lambda: partial(deep_circuit(23, 400).sample, 10),
    "an expectation value": lambda: partial(deep_circuit(23, 400).expectation, [("Z", [0], 1)]),
    "probabilities": lambda: partial(deep_circuit(60, 12).probabilities, [0], optimize=ENDLESS_SEARCH),
    "the choice of their method": lambda: partial(deep_circuit(23, 400).probabilities, [0]),
    "a gradient": lambda: partial(
        deep_circuit(22, 400, tn.Parameter("a")).energy("Z" * 22).value_and_gradient, [1]
    ),
    "a matrix product state": lambda: partial(tn.Mps(40, max_extent=64).copy().apply, deep_circuit(40, 100)),
    "its shots": lambda: partial(deep_circuit(40, 100).sample_mps, 10, max_extent=64),
}

ENDLESS: dict[str, Callable[[], object]] = {
    "einsum's run": lambda: tn.einsum(*RING, optimize=ENDLESS_RUN),
    "einsum's search": lambda: tn.einsum(*RING, optimize=ENDLESS_SEARCH),
    "a network's run": lambda: tn.contract(*RING, optimize=ENDLESS_RUN, options={}),
    "autotuning": lambda: tn.Network("ij,jk", np.ones((99, 99)), np.ones((99, 99))).autotune(
        iterations=10**9
    ),
    "a search by shapes": lambda: tn.contract_path(*grid(8), shapes=True, optimize=ENDLESS_SEARCH),
    "the optimizer": lambda: tn.Optimizer(time=86400)(RING[1::2], [], dict.fromkeys(range(45), 2)),
}


@pytest.mark.parametrize("name", [*ENDLESS, *LONG_CIRCUIT_JOBS])
def test_ctrl_c_stops(name: str) -> None:
    """The signal comes from a Python thread, which runs only if the call has released the GIL."""
    call = ENDLESS.get(name) or LONG_CIRCUIT_JOBS[name]()
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
        call()


def test_a_callback_sees_both_stages_and_its_exception_leaves_the_network_usable() -> None:
    def stop(stage: str, fraction: float) -> None:
        assert 0 <= fraction <= 1
        if armed:
            raise InterruptedError(stage)

    network, armed = tn.Network(*RING, options={"progress": stop}), True
    with pytest.raises(InterruptedError, match="search"):
        network.contract_path(ENDLESS_SEARCH)
    armed = False
    network.contract_path(ENDLESS_RUN)
    armed = True
    with pytest.raises(InterruptedError, match="run"):
        network.contract()
    armed = False
    assert network.contract(slices=range(5)) == 5


def test_a_state_reports_its_progress_and_survives_a_stop() -> None:
    def stop(stage: str, fraction: float) -> None:
        assert 0 <= fraction <= 1
        if armed:
            raise InterruptedError(stage)

    armed = False
    state = tn.Mps(40, max_extent=64, options={"progress": stop})
    armed = True
    with pytest.raises(InterruptedError, match="run"):
        state.apply(deep_circuit(40, 100))
    armed = False
    assert state.amplitude("0" * 40) == 1


def test_the_progress_bar(capsys: pytest.CaptureFixture[str]) -> None:
    tn.contract_path(*RING, options={"progress": True}, optimize={"time": 1})
    assert "search:" in capsys.readouterr().err


@pytest.mark.parametrize("call", [tn.einsum, tn.einsum_path, tn.contract, tn.contract_path])
def test_an_optimizers_progress_is_refused_where_it_cannot_show(call: Callable[..., object]) -> None:
    with pytest.raises(ValueError, match=r"options=\{'progress'"):
        call("ijk,ijk", CUBE, CUBE, optimize=tn.Optimizer(progress=True))


def square(seed: int) -> Any:
    """Large enough for the pool of threads."""
    matrix = np.full((150, 150), float(seed))
    return tn.einsum("ij,jk", matrix, matrix).mean() / 150


def test_threads_share_the_cache_and_a_network() -> None:
    network = tn.Network(*RING)
    network.contract_path(ENDLESS_RUN)
    with ThreadPoolExecutor(4) as pool:
        assert_allclose(list(pool.map(square, range(12))), np.arange(12) ** 2)
        assert_array_equal(list(pool.map(lambda n: network.contract(slices=range(n)), range(40))), range(40))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_computes() -> None:
    assert square(2) == 4
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert_allclose(pool.map_async(square, range(4)).get(timeout=120), np.arange(4) ** 2)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_does_not_wait_for_a_busy_network() -> None:
    def child() -> None:
        with pytest.raises(RuntimeError, match="forked"):
            network.contract()

    def fork(*_: object) -> None:
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join(120)
        raise InterruptedError(process.exitcode)

    network = tn.Network(*RING, options={"progress": fork})
    with pytest.raises(InterruptedError, match=r"^0$"):
        network.contract_path(ENDLESS_SEARCH)


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_python_exits_while_a_daemon_thread_computes(dtype: str) -> None:
    script = f"""
import threading, numpy, tn
def work():
    while True:
        tn.einsum("ij,jk", *numpy.ones((2, 200, 200), "{dtype}"))
        started.set()
started = threading.Event()
threading.Thread(target=work, daemon=True).start()
started.wait()
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == 0
