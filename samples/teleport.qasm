OPENQASM 3.0;
include "stdgates.inc";

// Teleports a state that gives 1 in a quarter of the shots, from q[0] to q[2].
qubit[3] q;
bit[2] message;
bit result;

ry(π / 3) q[0];
h q[1];
ctrl @ x q[1], q[2];

cx q[0], q[1];
h q[0];
message[0] = measure q[0];
message[1] = measure q[1];

if (message[1]) x q[2];
if (message[0]) {
  z q[2];
}
result = measure q[2];
