"""What a circuit keeps of the text that it was read from."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tn

INVERTED = """
input float t; qubit[2] q; bit[2] c;
ry(t) q[1];
x q[0]; c[0] = measure q[0]; x q[0];
c[1] = measure q[1];
"""


@pytest.mark.parametrize("is_pickled", [False, True])
def test_an_inverted_measurement_is_sampled_as_written(is_pickled: bool) -> None:
    circuit = tn.Circuit(INVERTED).bind([np.pi]).copy()
    if is_pickled:
        circuit = pickle.loads(pickle.dumps(circuit))
    assert circuit.num_bits == 2
    assert not circuit.is_unitary
    assert circuit.sample(3).tolist() == [[1, 1]] * 3
    assert circuit.sample_bits(3).tolist() == [[1, 1]] * 3
    assert_allclose(circuit.amplitudes(["01"]), [1])
    assert_allclose(circuit.mps().amplitudes(["01"]), [1])
    assert circuit.global_phase(1.0).sample(1).tolist() == [[1, 1]]


def test_a_text_without_a_single_state_is_refused_with_the_line() -> None:
    circuit = tn.Circuit("qubit[2] q;\nh q;\nreset q[1];\nh q;")
    for ask in [
        lambda: circuit.amplitudes(["00"]),
        lambda: circuit.expectation("ZZ"),
        lambda: circuit.energy("ZZ"),
        lambda: circuit.probabilities([0]),
        lambda: circuit.reduced_density_matrix([0]),
    ]:
        with pytest.raises(ValueError, match="line 3: qubit 1 has a 'reset'"):
            ask()  # type: ignore[no-untyped-call]
