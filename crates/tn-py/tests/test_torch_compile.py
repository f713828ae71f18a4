"""`tn.torch` under PyTorch's compiler and its checks of operators."""

from collections.abc import Callable, Iterator
from typing import Any

import pytest

import tn
from test_torch import CASES, CHAIN, CHAIN_SHAPES, SLICED, close, loss_of, tensors, torch, tt
from tn._differentiable import Contraction
from tn._expression import Expression


@pytest.fixture(autouse=True)
def fresh_compiler() -> Iterator[None]:
    yield
    torch.compiler.reset()


def compiled(function: Any, **keywords: Any) -> Any:
    return torch.compile(function, backend="aot_eager", fullgraph=True, **keywords)


def with_gradients(function: Callable[..., Any], operands: list[Any]) -> Any:
    result = function(*operands)
    return result, torch.autograd.grad(result.abs().square().sum(), operands)


@pytest.mark.parametrize(
    ("case", "dtype"),
    [
        ("hyper", torch.complex128),
        ("diagonal", torch.float64),
        ("broadcast", torch.float64),
        ("sliced", torch.complex128),
    ],
    ids=str,
)
def test_opcheck(case: str, dtype: Any) -> None:
    text, shapes, optimize = CASES[case]
    contraction = Contraction.of(Expression(text), shapes, optimize).text()
    operands = tensors(shapes, dtype)
    wanted = [True] * len(operands)
    result, tape = torch.ops.tn.contract(operands, contraction, wanted)
    torch.library.opcheck(torch.ops.tn.contract, (operands, contraction, wanted))
    [cotangent] = tensors([result.shape], dtype, seed=1)
    torch.library.opcheck(torch.ops.tn.contract_backward, (operands, tape, cotangent, contraction, wanted))


CONJUGATE_FIRST = [{"is_conjugate": True}, {}, {}]
PROGRAMS: dict[str, Callable[..., Any]] = {
    "tn.einsum": lambda a, b, c: tn.einsum(CHAIN, a, b, c),
    "ellipsis": lambda a, b, c: tt.einsum("...j,jk,kl", a, b, c, optimize=True, dtype=torch.complex128),
    "labels": lambda a, b, c: tn.einsum(a, [0, 1], b, [1, 2], c, [2, 3]),
    "any labels": lambda a, b, c: tt.einsum(a, [0, "j"], b, ["j", (1, 2)], c, [(1, 2), 3], [0, 3]),
    "tensordot": lambda a, b, c: tn.tensordot(tt.tensordot(a, b, 1), c, ([1], [0])),
    "sliced": lambda a, b, c: tt.contract(CHAIN, a, b, c, optimize=SLICED, options={"memory_limit": 2**30}),
    "network": lambda a, b, c: tt.Network(CHAIN, a.conj(), b, c, qualifiers=CONJUGATE_FIRST).contract(),
}


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_one_graph_serves_all_shapes(program: Any) -> None:
    function = compiled(program, dynamic=True)
    for shapes, stance in (
        ([(2, 3), (3, 4), (4, 5)], "default"),
        ([(7, 2), (2, 6), (6, 3)], "fail_on_recompile"),
    ):
        operands = tensors(shapes, torch.complex128)
        with torch.compiler.set_stance(stance):
            found = with_gradients(function, operands)
        close(found, with_gradients(lambda a, b, c: a @ b @ c, operands))


def test_plans_that_were_made_outside() -> None:
    operands = tensors(CHAIN_SHAPES)
    network = tt.Network(CHAIN, *operands)
    _, info = network.contract_path(SLICED)
    options = tn.OptimizerOptions(samples=1, cache=tn.PlanCache())

    def program(*given: Any) -> Any:
        planned = tn.einsum(CHAIN, *given, optimize=info)
        return network.contract() + planned + tn.einsum(CHAIN, *given, optimize=options)

    close(
        with_gradients(compiled(program), operands), with_gradients(lambda a, b, c: 3 * a @ b @ c, operands)
    )


def test_transforms_compile() -> None:
    a, b, c = (operand.detach() for operand in tensors([(5, 2, 3), (3, 2), (2, 2)]))

    def program(einsum: Any) -> Any:
        loss = loss_of(einsum)
        each = torch.func.vmap(torch.func.grad(loss, 1), (0, None, None))(a, b, c)
        return each, torch.func.jvp(loss, (a[0], b, c), (a[1], c[0] * b, c))

    close(compiled(program)(tn.einsum), program(torch.einsum))


def test_a_step_with_a_graph_break_and_tensors_without_gradients() -> None:
    a, b, c = operands = tensors(CHAIN_SHAPES)

    def step() -> Any:
        result = tn.einsum(CHAIN, a, b, c)
        torch._dynamo.graph_break()
        result.abs().square().sum().backward()
        return tn.einsum(CHAIN, a.detach(), b.detach(), c.detach())

    result = torch.compile(step, backend="aot_eager")()
    close((result, (a.grad, b.grad, c.grad)), with_gradients(lambda a, b, c: a @ b @ c, operands))


def test_fake_tensors_and_export() -> None:
    class Model(torch.nn.Module):  # type: ignore[misc]
        def forward(self, a: Any, b: Any, c: Any) -> Any:
            return tt.einsum(CHAIN, a, b, c)

    with torch._subclasses.FakeTensorMode():
        assert Model()(*map(torch.empty, [(7, 3), (3, 4), (4, 5)])).shape == (7, 5)
        with pytest.raises(ValueError, match="extent"):
            Model()(*map(torch.empty, [(7, 3), (4, 4), (4, 5)]))
    example = tuple(operand.detach() for operand in tensors(CHAIN_SHAPES))
    exported = torch.export.export(Model(), example, dynamic_shapes=[{0: torch.export.Dim("rows")}, {}, {}])
    operands = tensors([(9, 3), (3, 2), (2, 2)])
    close(with_gradients(exported.module(), operands), with_gradients(lambda a, b, c: a @ b @ c, operands))
