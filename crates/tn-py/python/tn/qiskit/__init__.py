"""tn behind Qiskit's interfaces: two V2 primitives and a backend. They need the package `qiskit`.

Each is exact by default, and runs on a matrix product state when it is given `max_extent`.

>>> from qiskit import QuantumCircuit
>>> from tn.qiskit import Estimator
>>> circuit = QuantumCircuit(2)
>>> _ = circuit.x(0)
>>> Estimator().run([(circuit, ["IZ", "ZI"])]).result()[0].data.evs
array([-1.,  1.])
"""

from ._backend import Backend
from ._estimator import Estimator
from ._sampler import Sampler

__all__ = ["Backend", "Estimator", "Sampler"]
