"""The contraction under the frameworks, against NumPy."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.typing import DTypeLike

import tn
from tn._arrays import Array
from tn._differentiable import Contraction, Differentiable, Shapes, compiled
from tn._expression import Expression

CASES = [
    ("ij,jk,kl,lm->im", [(9, 20), (20, 21), (21, 22), (22, 7)]),
    ("...ij,...jk,k->...i", [(4, 1, 2, 3), (5, 3, 6), (6,)]),
    ("iij,jk,kll->i", [(3, 3, 4), (4, 5), (5, 2, 2)]),
    ("ia,ib,ic->", [(3, 2), (1, 4), (3, 5)]),
    ("ii", [(3, 3)]),
    ("ba", [(2, 3)]),
    (",,->", [(), (), ()]),
    ("ij,jk,kl->il", [(2, 0), (0, 3), (3, 4)]),
    ("ij,jk,kl->il", [(0, 2), (2, 3), (3, 4)]),
    ("...,...->", [(2, 3), (3,)]),
]
CHAIN, CHAIN_SHAPES = CASES[0]


def random_arrays(shapes: Shapes, dtype: DTypeLike = "float64") -> list[Array]:
    rng = np.random.default_rng(0)
    unit = 1j if np.dtype(dtype).kind == "c" else 0
    return [np.asarray(rng.normal(size=shape) + unit * rng.normal(size=shape), dtype) for shape in shapes]


def by_numpy(contraction: Contraction, arrays: list[Array]) -> Array:
    arguments = [item for pair in zip(arrays, contraction.inputs, strict=True) for item in pair]
    return np.einsum(*arguments, contraction.output, optimize=len(arrays) > 3)


def check_passes(contraction: Contraction, arrays: list[Array], wanted: tuple[bool, ...]) -> Differentiable:
    """The result is linear in each operand, so a gradient times a direction is the result for that one."""
    passes = compiled(contraction, [array.shape for array in arrays], arrays[0].dtype.name, wanted)
    result, tape = passes.forward(arrays)
    assert (result.shape, tape.shape) == (passes.output_shape, (passes.tape_size,))
    np.testing.assert_allclose(result, by_numpy(contraction, arrays), atol=1e-9)
    cotangent, *directions = random_arrays([result.shape, *(array.shape for array in arrays)], result.dtype)
    reordered = [array.copy(order="F") for array in arrays]
    for conjugate in (False, True):
        flip = np.conj if conjugate else np.asarray
        gradients = passes.backward(reordered, tape, cotangent, conjugate, threads=3)
        for index, gradient in zip(np.flatnonzero(wanted), gradients, strict=True):
            moved = by_numpy(contraction, [*arrays[:index], directions[index], *arrays[index + 1 :]])
            assert gradient.shape == arrays[index].shape
            assert np.sum(flip(gradient) * directions[index]) == pytest.approx(
                np.sum(flip(cotangent) * moved)
            )
    return passes


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize(("text", "shapes"), CASES)
def test_passes_agree_with_numpy(text: str, shapes: Shapes, dtype: str) -> None:
    contraction = Contraction.of(Expression(text), shapes)
    arrays = random_arrays(shapes, dtype)
    expected = np.einsum(text, *arrays, optimize=True)
    np.testing.assert_allclose(by_numpy(contraction, arrays), expected)
    assert contraction.output_shape(shapes) == expected.shape
    assert Contraction.parse(contraction.text()) == contraction
    for every in (1, 2):
        check_passes(contraction, arrays, tuple(index % every == 0 for index in range(len(arrays))))


def test_only_an_unsliced_plan_with_gradients_has_a_tape() -> None:
    arrays = random_arrays(CHAIN_SHAPES)
    whole = Contraction.of(Expression(CHAIN), CHAIN_SHAPES)
    sliced = Contraction.of(Expression(CHAIN), CHAIN_SHAPES, {"slicing": [("k", 4)]})
    assert check_passes(whole, arrays, (True,) * 4).tape_size > 0
    assert check_passes(whole, arrays, (False,) * 4).tape_size == 0
    assert check_passes(sliced, arrays, (True,) * 4).tape_size == 0


@pytest.mark.parametrize("batch", [0, 1, 3])
def test_a_batch_keeps_the_path_and_the_slices(batch: int) -> None:
    optimize = {"path": [(0, 3), (0, 1), (0, 1)], "slicing": [("k", 4)]}
    single = Contraction.of(Expression(CHAIN), CHAIN_SHAPES, optimize)
    batched = Contraction.parse(single.batched([False, True, False, False]).text())
    arrays = random_arrays([CHAIN_SHAPES[0], (batch, *CHAIN_SHAPES[1]), *CHAIN_SHAPES[2:]])
    passes = check_passes(batched, arrays, (True,) * 4)
    assert (passes.output_shape, passes.tape_size) == ((batch, 9, 7), 0)


def test_a_long_complex_chain_over_a_batch() -> None:
    """On several threads it runs in parts. Every other matrix has the batch, as its last axis."""
    sites, bond, batch = 120, 8, 203
    inputs = [(0, 1), *((site, site + 1, 0) for site in range(1, sites + 1))]
    shapes = [(1, bond), *((bond, bond, batch if site % 2 else 1) for site in range(sites))]
    arrays = [array / 4 for array in random_arrays(shapes, "complex128")]
    wanted = tuple(shape[-1] != batch for shape in shapes)
    passes = compiled(Contraction(tuple(inputs), (0, sites + 1)), shapes, "complex128", wanted)
    result, tape = passes.forward(arrays)

    left, right = np.broadcast_to(arrays[0], (batch, bond)), np.ones((batch, bond))
    for matrices, mirrored in zip(arrays[1:], arrays[:0:-1], strict=True):
        left, right = np.einsum("ni,ijn->nj", left, matrices), np.einsum("ijn,nj->ni", mirrored, right)
    np.testing.assert_allclose(result, left)
    ones = np.broadcast_to(1 + 0j, result.shape)
    np.testing.assert_allclose(passes.backward(arrays, tape, ones, False)[0][0], right.sum(0))
    np.testing.assert_allclose(passes.backward(arrays, tape, ones, True)[0][0], right.sum(0).conj())


def test_a_plan_file_is_read_into_the_text(tmp_path: Path) -> None:
    _, info = tn.contract_path(CHAIN, *CHAIN_SHAPES, shapes=True, optimize={"slicing": [("k", 4)]})
    info.save(file := tmp_path / "plan.json")
    text = Contraction.of(Expression(CHAIN), CHAIN_SHAPES, file).text()
    file.unlink()
    assert check_passes(Contraction.parse(text), random_arrays(CHAIN_SHAPES), (True,) * 4).tape_size == 0


def test_threads_share_one_object() -> None:
    passes = compiled(Contraction.of(Expression(CHAIN), CHAIN_SHAPES), CHAIN_SHAPES, "float64", (True,) * 4)
    a, b, c, d = random_arrays(CHAIN_SHAPES)

    def last_gradient(factor: int) -> Array:
        arrays = [factor * a, b, c, d]
        result, tape = passes.forward(arrays, threads=1 + factor % 2)
        return passes.backward(arrays, tape, np.ones_like(result), False)[-1]

    with ThreadPoolExecutor(4) as pool:
        for factor, gradient in enumerate(pool.map(last_gradient, range(40))):
            np.testing.assert_allclose(gradient, factor * (a @ b @ c).T @ np.ones((9, 7)), atol=1e-8)


def test_integers_run_forward_only() -> None:
    shapes = [(2, 2)] * 3
    contraction = Contraction.of(Expression("ij,jk,kl"), shapes)
    matrix = np.array([[1, 1], [1, 0]], np.int16)
    result, _ = compiled(contraction, shapes, "int16", (False,) * 3).forward([matrix] * 3)
    assert result.tolist() == [[3, 2], [2, 1]]
    with pytest.raises(TypeError, match="gradient is not defined for int16"):
        compiled(contraction, shapes, "int16", (True, False, False))


def test_bad_descriptions_name_their_cause() -> None:
    with pytest.raises(ValueError, match="'j'"):
        Contraction.of(Expression("ij,jk"), [(2, 3), (4, 5)])
    with pytest.raises(ValueError, match="no label 'z'"):
        Contraction.of(Expression(CHAIN), CHAIN_SHAPES, {"slicing": ["z"]})
    with pytest.raises(ValueError, match="progress"):
        Contraction.of(Expression(CHAIN), CHAIN_SHAPES, options={"progress": print})
