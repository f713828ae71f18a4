OPENQASM 3.0;
include "stdgates.inc";

// One round of QAOA on a ring of six qubits. ansatz.txt is its cost: minus the number of edges that are cut.
input float[64] beta;
input float[64] gamma;

gate couple(θ) a, b {
  cx a, b;
  rz(θ) b;
  cx a, b;
}

qubit[6] q;
h q;
couple(gamma) q[0], q[1];
couple(gamma) q[1], q[2];
couple(gamma) q[2], q[3];
couple(gamma) q[3], q[4];
couple(gamma) q[4], q[5];
couple(gamma) q[5], q[0];
rx(2 * beta) q;
