"""A circuit's energy under PyTorch, against its closed form."""

import gc
import pickle
from functools import partial
from typing import Any

import pytest

import tn

torch = pytest.importorskip("torch")
tt = pytest.importorskip("tn.torch")
close = torch.testing.assert_close
func = torch.func
make_fx = pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx


@pytest.fixture(scope="module")
def energy() -> tn.Energy:
    circuit = tn.Circuit(2)
    circuit.ry(tn.Parameter("a"), 0)
    circuit.ry(2 * tn.Parameter("b"), 1)
    return circuit.energy([("ZX", [0, 1], 3.0)])


def exact(values: Any) -> Any:
    return 3 * values[0].cos() * (2 * values[1]).sin()


def angles(dtype: Any = torch.float64) -> Any:
    return torch.tensor([0.3, -0.7], dtype=dtype, requires_grad=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_values_in_every_form(energy: tn.Energy, dtype: Any) -> None:
    values = angles(dtype)
    [expected] = torch.autograd.grad(exact(values), values)
    for given in (values, list(values), {"b": values[1], "a": values[0]}):
        close(found := energy(given), exact(values))
        close(torch.autograd.grad(found, values, create_graph=True)[0], expected)
    close(torch.autograd.grad(energy([values[0], -0.7]), values)[0], expected * torch.tensor([1, 0]))
    close(tt.energy(pickle.loads(pickle.dumps(energy)), values.detach()), exact(values))
    assert isinstance(energy(values.detach()), float)


def test_first_derivatives(energy: tn.Energy) -> None:
    assert torch.autograd.gradcheck(
        lambda values: tt.energy(energy, values), [angles()], check_forward_ad=True
    )
    batch = torch.linspace(-1, 2, 6, dtype=torch.float64).reshape(2, 3)
    for transform in (lambda f: f, func.grad, func.jacfwd, func.jacrev):
        close(func.vmap(transform(energy), 1)(batch), func.vmap(transform(exact), 1)(batch))
    ours, theirs = (func.grad(lambda x, f=f: func.vmap(f, 1)(x).square().sum()) for f in (energy, exact))
    close(ours(batch), theirs(batch))


def test_second_derivatives_are_refused(energy: tn.Energy) -> None:
    for outer in (func.jacfwd, func.jacrev):
        for inner in (func.jacfwd, func.jacrev):
            with pytest.raises(NotImplementedError, match="second derivatives"):
                outer(inner(energy))(angles().detach())
    with pytest.raises(NotImplementedError, match="second derivatives"):
        torch.autograd.functional.hessian(energy, angles())


def test_it_compiles(energy: tn.Energy) -> None:
    def loss(values: Any) -> Any:
        return energy(values) * tt.energy(energy, {"a": values[1], "b": 0.5})

    values = angles()
    found = torch.compile(loss, backend="aot_eager", fullgraph=True)(values)
    expected = exact(values) * exact([values[1], torch.tensor(0.5, dtype=torch.float64)])
    close((found, torch.autograd.grad(found, values)), (expected, torch.autograd.grad(expected, values)))
    torch.library.opcheck(torch.ops.tn.energy, (values, energy._key, True))


def test_a_graph_never_takes_another_energy_for_its_own(energy: tn.Energy) -> None:
    copy = pickle.loads(pickle.dumps(energy))
    graph = make_fx(partial(tt.energy, copy))(angles().detach())
    close(graph(angles()), exact(angles()))
    del copy
    gc.collect()
    # One of these is likely to take the address of the one that is gone.
    others = [pickle.loads(pickle.dumps(energy)) for _ in range(20)]
    with pytest.raises(RuntimeError, match="is gone"):
        graph(angles())
    compiled = torch.compile(tt.energy, backend="eager", fullgraph=True)
    for other in others[:3]:
        close(compiled(other, angles()), exact(angles()))


def test_bad_values(energy: tn.Energy) -> None:
    with pytest.raises(ValueError, match="2 parameters"):
        energy(angles()[:1])
    with pytest.raises(ValueError, match="'b' has no value"):
        energy({"a": angles()[0]})
    with pytest.raises(ValueError, match="value 0 must be one number"):
        energy([angles(), 1.0])
    with pytest.raises(TypeError, match="real numbers"):
        energy(angles(torch.complex64))
    with pytest.raises(TypeError, match="value 1"):
        energy([angles()[0], "x"])
