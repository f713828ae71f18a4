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
from tn._differentiable import Contraction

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


@pytest.mark.parametrize(("wanted", "room"), [([0, 1, 2], 0), ([0, 1, 2], 5), ([2], 5)])
def test_a_program_with_room_for_another_tape(wanted: list[int], room: int) -> None:
    """So it is with a program from a process that had another number of threads."""
    a, b, c, cotangent = random([(32, 32)] * 4, np.float32)
    chain = Contraction(((0, 1), (1, 2), (2, 3)), (0, 3), '{"search":{"path":[[1,2],[0,1]]}}')
    passes = sys.modules["tn.jax._passes"].Passes.of(chain, [a, b, c], wanted)
    assert (passes.tape_size > room) == (0 in wanted)

    @jax.jit
    def both_passes(*operands: Any) -> Any:
        forward = jax.ffi.ffi_call("tn_forward", [a, jax.ShapeDtypeStruct([room], a.dtype)])
        result, tape = forward(*operands, recipe=passes.recipe)
        backward = jax.ffi.ffi_call("tn_backward", [a] * len(wanted))
        return result, backward(*operands, tape, cotangent, recipe=passes.recipe)

    gradients = cotangent @ (b @ c).T, a.T @ cotangent @ c.T, (a @ b).T @ cotangent
    assert_close(both_passes(a, b, c), (a @ b @ c, [gradients[index] for index in wanted]), 1e-3)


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
    with pytest.raises(ValueError, match=r"value 1 must be one number, not of shape \(2,\)"):
        tn_jax.energy(energy, [0.3, np.ones(2)])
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
        program = serialize_executable.deserialize_and_load(
            *pickle.load(file), execution_devices=jax.devices()[:1]
        )
    assert np.allclose(program(a[:2, :2]), 3 * (a[:2, :2] @ a[:2, :2]).T)
"""

SHARDED = """
mesh = jax.sharding.Mesh(jax.devices(), ["batch"])
split = jax.sharding.PartitionSpec("batch")
weights, rows = np.random.default_rng(0).random((2, 4, 4))


def by_hand(einsum):
    layer = lambda w, x: einsum("bi,ij,jk->bk", x, w, w)
    specs = jax.sharding.PartitionSpec(), split
    sharded = jax.shard_map(layer, mesh=mesh, in_specs=specs, out_specs=split)
    return jax.jit(jax.grad(lambda w, x: (sharded(w, x) ** 2).sum(), (0, 1)))(weights, rows)


def with_batches(einsum, x):
    def loss(w, x):
        each = lambda row: (einsum("i,ij,jk->k", row, w, w) ** 2).sum()
        slopes = jax.vmap(jax.grad(each))(x)
        return (einsum("bi,ij->bj", x, w) ** 2).sum() + jax.vmap(each)(x).sum() + (slopes * x).sum()

    return jax.jit(jax.grad(loss, (0, 1)))(weights, x)


assert len(jax.devices()) == 2
assert np.allclose(by_hand(tn.jax.einsum), by_hand(jax.numpy.einsum), rtol=1e-4)

# On this mesh, an array's type says how it is sharded, and its gradient must have that type.
typed = jax.make_mesh([2], ["batch"], axis_types=(jax.sharding.AxisType.Explicit,))
set_mesh = jax.set_mesh if hasattr(jax, "set_mesh") else jax.sharding.use_mesh
with set_mesh(typed):
    found = with_batches(tn.jax.einsum, jax.device_put(rows, jax.sharding.NamedSharding(typed, split)))
assert np.allclose(found, with_batches(jax.numpy.einsum, rows), rtol=1e-4)
"""


def test_other_processes_and_several_devices(tmp_path: Path) -> None:
    """Starting JAX takes longer than these checks do, so they share two processes."""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    for weight, script in (("1", SECOND_PROCESS), ("2", SECOND_PROCESS + SHARDED)):
        subprocess.run([sys.executable, "-c", script, str(tmp_path), weight], check=True, env=environment)
