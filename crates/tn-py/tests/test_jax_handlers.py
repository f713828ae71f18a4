"""The native handlers that XLA calls: factorisations, energies, errors, and what a program keeps alive."""

import gc
import os
import subprocess
import sys
import weakref
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import tn

jax = pytest.importorskip("jax")
jnp = jax.numpy
tn_jax = pytest.importorskip("tn.jax")
ffi = pytest.importorskip("tn.jax._ffi")

from test_jax import assert_close, check_grads, handlers, random, x64  # noqa: E402, F401


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize("shape", [(5, 3), (2, 3, 2, 4), (2, 0, 3), (0, 2, 2)])
def test_factorisations(shape: tuple[int, ...], dtype: Any) -> None:
    [matrix] = random([shape], dtype)
    tolerance = 100 * np.finfo(dtype).eps
    (u, s, vh), (q, r) = jax.jit(lambda x: (ffi.svd(x), ffi.qr(x)))(matrix)
    assert_close(s, np.linalg.svd(matrix, compute_uv=False), tolerance)
    u, s, vh, q, r = map(np.asarray, (u, s, vh, q, r))
    assert np.allclose(u * s[..., None, :] @ vh, matrix, atol=tolerance)
    assert np.allclose(q @ r, matrix, atol=tolerance)
    assert np.array_equal(r, np.triu(r))
    assert np.allclose(q.conj().swapaxes(-1, -2) @ q, np.eye(s.shape[-1]), atol=tolerance)


def test_a_failure_is_an_error_of_jax() -> None:
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=r"tn: .*NaN"):
        jax.block_until_ready(ffi.svd(jnp.full((2, 2), jnp.nan)))


def test_subnormal_numbers_are_kept() -> None:
    small = np.full(3, 1e-20, np.float32)
    assert np.asarray(tn_jax.einsum("i,i->i", small, small)).tobytes() == (small * small).tobytes()


def new_energy(weight: float = 1.0) -> tn.Energy:
    """Its value is `weight * cos(a) * cos(2 * b)`."""
    circuit = tn.Circuit(2)
    circuit.ry(tn.Parameter("a"), 0)
    circuit.rx(2 * tn.Parameter("b"), 1)
    return circuit.energy([("ZZ", [0, 1], weight)])


def closed_form(values: Any) -> Any:
    return jnp.cos(values[0]) * jnp.cos(2 * values[1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_energies(dtype: Any) -> None:
    energy = new_energy()
    [rows] = random([(2, 3)], dtype)
    for transform in (lambda f: f, jax.value_and_grad, jax.jacfwd):
        expected = jax.jit(jax.vmap(transform(closed_form), 1))(rows)
        assert_close(jax.vmap(transform(energy), 1)(rows), expected, 1e-6)
        assert_close(jax.jit(jax.vmap(transform(energy), 1))(rows), expected, 1e-6)
    assert handlers(jax.value_and_grad(energy), rows[:, 0]) == ["tn_energy"]


def test_forms_of_values() -> None:
    energy = new_energy()
    check_grads(lambda a, b: tn_jax.energy(energy, {"b": b, "a": a}), (0.3, 0.4), order=1)
    assert_close(jax.grad(lambda a: tn_jax.energy(energy, [a, 0]))(0.3), -np.sin(0.3))
    assert_close(tn_jax.energy(energy, np.array([1, 0])), np.cos(1))
    with pytest.raises(ValueError, match="each of 2 parameters"):
        jax.jit(energy)(jnp.ones(3))
    with pytest.raises(TypeError, match="real numbers"):
        jax.jit(energy)(jnp.ones(2, complex))
    with pytest.raises(NotImplementedError, match="second derivatives"):
        jax.hessian(energy)(jnp.ones(2))


def test_a_program_owns_its_energy(monkeypatch: pytest.MonkeyPatch) -> None:
    module = sys.modules["tn.jax._energy"]
    make, engines = module._Engine, weakref.WeakSet()
    monkeypatch.setattr(module, "_Engine", lambda *fields: engines.add(engine := make(*fields)) or engine)
    values = jnp.array([0.3, 0.4])
    program = jax.jit(new_energy()).lower(values).compile().runtime_executable()
    jax.clear_caches()
    gc.collect()
    assert_close(program.execute([values]), closed_form(values))
    assert len(engines) == 1
    del program
    gc.collect()
    assert not engines


SECOND_PROCESS = """
import pickle, sys
import jax, numpy as np, tn, tn.jax
from jax.experimental import serialize_executable

folder, weight = sys.argv[1], float(sys.argv[2])
jax.config.update("jax_compilation_cache_dir", folder)
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
hits = []
jax.monitoring.register_event_listener(lambda name, **_: hits.append(name.endswith("cache_hits")))

circuit = tn.Circuit(1)
circuit.ry(tn.Parameter("a"), 0)
assert np.isclose(jax.jit(circuit.energy([("Z", [0], weight)]))(np.zeros(1)), weight)
assert not any(hits)

a = np.arange(9.0).reshape(3, 3)
gradient = jax.jit(jax.grad(lambda x: tn.einsum("ij,jk,ki", x, x, x)))
assert np.allclose(gradient(a), 3 * (a @ a).T)
assert any(hits) == (weight == 2)

# A program that is loaded as it is finds no contraction that Python has compiled.
if weight == 1:
    with open(f"{folder}/program", "wb") as file:
        pickle.dump(serialize_executable.serialize(gradient.lower(np.eye(2)).compile()), file)
else:
    with open(f"{folder}/program", "rb") as file:
        program = serialize_executable.deserialize_and_load(*pickle.load(file))
    assert np.allclose(program(a[:2, :2]), 3 * (a[:2, :2] @ a[:2, :2]).T)
"""

SHARDED = """
import jax, numpy as np, tn.jax
from jax.sharding import PartitionSpec

mesh = jax.sharding.Mesh(jax.devices(), ["batch"])
weights, rows = np.random.default_rng(0).random((2, 4, 4))


def gradient(einsum):
    layer = lambda w, x: einsum("bi,ij,jk->bk", x, w, w)
    split = PartitionSpec("batch")
    sharded = jax.shard_map(layer, mesh=mesh, in_specs=(PartitionSpec(), split), out_specs=split)
    return jax.jit(jax.grad(lambda w, x: (sharded(w, x) ** 2).sum(), (0, 1)))(weights, rows)


assert len(jax.devices()) == 2
assert np.allclose(gradient(tn.jax.einsum), gradient(jax.numpy.einsum), rtol=1e-4)
"""


def test_programs_from_another_process(tmp_path: Path) -> None:
    for weight in ("1", "2"):
        subprocess.run([sys.executable, "-c", SECOND_PROCESS, str(tmp_path), weight], check=True)


def test_shard_map_sums_the_gradient_of_a_shared_operand() -> None:
    subprocess.run([sys.executable, "-c", SHARDED], check=True, env=os.environ | {"JAX_NUM_CPU_DEVICES": "2"})
