"""Writes the sample circuits, models and network beside this script.

usage: python3 samples/generate.py
"""

import itertools
import json
import math
import random
import struct
import zipfile
from pathlib import Path

Edge = tuple[int, int]


def grid_edges(rows: int, columns: int) -> list[list[Edge]]:
    """The edges of a grid, in four sets whose edges do not touch."""
    sites = [(row, column) for row in range(rows) for column in range(columns)]
    layers = []
    for parity in (0, 1):
        across = [r * columns + c for r, c in sites if c % 2 == parity and c + 1 < columns]
        down = [r * columns + c for r, c in sites if r % 2 == parity and r + 1 < rows]
        layers += [[(a, a + 1) for a in across], [(a, a + columns) for a in down]]
    return layers


def qaoa(rows: int, columns: int, rounds: int) -> list[str]:
    """The quantum approximate optimisation algorithm for the largest cut of a grid."""
    count = rows * columns
    lines = [
        f"// {rounds} rounds of QAOA for the largest cut of a {rows} x {columns} grid.",
        "OPENQASM 2.0;",
        'include "qelib1.inc";',
        "gate edge(gamma) a, b { cx a, b; rz(gamma) b; cx a, b; }",
        f"qreg q[{count}];",
        f"creg c[{count}];",
        "h q;",
    ]
    for step in range(1, rounds + 1):
        for layer in grid_edges(rows, columns):
            lines += [f"edge({step}*pi/12) q[{a}], q[{b}];" for a, b in layer]
        lines.append(f"rx(-{rounds + 1 - step}*pi/8) q;")
    return [*lines, "barrier q;", "measure q -> c;"]


def random_circuit(rows: int, columns: int, cycles: int, rng: random.Random) -> list[str]:
    """Cycles of random one-qubit gates and fSim gates, in qsim's format."""
    lines = [str(rows * columns)]
    for cycle in range(cycles):
        for qubit in range(rows * columns):
            lines.append(f"{2 * cycle} {rng.choice(['x_1_2', 'y_1_2', 'hz_1_2'])} {qubit}")
        for a, b in grid_edges(rows, columns)[cycle % 4]:
            lines.append(
                f"{2 * cycle + 1} fs {a} {b} {rng.uniform(1.4, 1.6):.4f} {rng.uniform(0.4, 0.6):.4f}"
            )
    return lines


def ising(rows: int, columns: int, rng: random.Random) -> list[str]:
    """Spins on a grid with random fields and couplings, in the UAI format."""
    count = rows * columns
    edges = sorted(edge for layer in grid_edges(rows, columns) for edge in layer)
    scopes = [f"1 {site}" for site in range(count)] + [f"2 {a} {b}" for a, b in edges]
    lines = ["MARKOV", str(count), " ".join(["2"] * count), str(len(scopes)), *scopes]
    for signs in [(1, -1)] * count + [(1, -1, -1, 1)] * len(edges):
        strength = rng.uniform(-1, 1)
        lines += ["", str(len(signs)), " ".join(f"{math.exp(sign * strength):.4f}" for sign in signs)]
    return lines


def garden() -> list[str]:
    """Why the grass is wet, as a Bayesian network in BIF. Its numbers are made up."""
    # Each variable has its values, its parents and its distributions, with the last parent fastest.
    variables: dict[str, tuple[list[str], list[str], list[list[float]]]] = {
        "season": (["spring", "summer", "autumn"], [], [[0.25, 0.5, 0.25]]),
        "rain": (["no", "yes"], ["season"], [[0.6, 0.4], [0.9, 0.1], [0.4, 0.6]]),
        "sprinkler": (["off", "on"], ["season"], [[0.8, 0.2], [0.4, 0.6], [0.95, 0.05]]),
        "grass": (["dry", "wet"], ["rain", "sprinkler"], [[1, 0], [0.1, 0.9], [0.2, 0.8], [0.01, 0.99]]),
        "path": (["firm", "muddy"], ["rain"], [[0.95, 0.05], [0.3, 0.7]]),
    }
    lines = ["network garden {", "}"]
    for name, (values, _, _) in variables.items():
        lines += [f"variable {name} {{", f"  type discrete [ {len(values)} ] {{ {', '.join(values)} }};", "}"]
    for name, (_, parents, rows) in variables.items():
        family = f"{name} | {', '.join(parents)}" if parents else name
        lines.append(f"probability ( {family} ) {{")
        conditions = itertools.product(*(variables[parent][0] for parent in parents))
        for condition, row in zip(conditions, rows, strict=True):
            start = f"({', '.join(condition)})" if parents else "table"
            lines.append(f"  {start} {', '.join(map(str, row))};")
        lines.append("}")
    return lines


def dominoes(side: int) -> tuple[str, list[bytes]]:
    """A network that counts the domino tilings of a board, and its operands as npy files.

    Each edge between two squares is a mode, whose index 1 lays a domino on it. Each square is a
    tensor, which is 1 where exactly one domino covers the square.
    """
    edges = sorted(edge for layer in grid_edges(side, side) for edge in layer)
    inputs = [[at for at, edge in enumerate(edges) if square in edge] for square in range(side * side)]
    arrays = []
    for modes in inputs:
        header = repr({"descr": "<f8", "fortran_order": False, "shape": (2,) * len(modes)}).ljust(117)
        values = [float(index.bit_count() == 1) for index in range(2 ** len(modes))]
        start = b"\x93NUMPY\x01\x00" + struct.pack("<H", 118) + header.encode() + b"\n"
        arrays.append(start + struct.pack(f"<{len(values)}d", *values))
    sizes = dict.fromkeys(range(len(edges)), 2)
    return json.dumps({"inputs": inputs, "output": [], "sizes": sizes}), arrays


def main() -> None:
    rng = random.Random(1)
    network, arrays = dominoes(8)
    with zipfile.ZipFile(Path(__file__).with_name("dominoes.npz"), "w") as archive:
        for number, array in enumerate(arrays):
            archive.writestr(zipfile.ZipInfo(f"arr_{number}.npy"), array, zipfile.ZIP_DEFLATED)
    files = {
        "dominoes.json": [network],
        "qaoa.qasm": qaoa(4, 4, 3),
        "grid.qsim": random_circuit(3, 4, 8, rng),
        "ising.uai": ising(3, 3, rng),
        "garden.bif": garden(),
        "garden.csv": ["grass,path,season", "wet,muddy,", "wet,,summer", "dry,firm,autumn"],
        "ising.uai.evid": ["2", "0 1", "8 0"],
    }
    for name, lines in files.items():
        Path(__file__).with_name(name).write_text("\n".join(lines) + "\n", newline="\n")


if __name__ == "__main__":
    main()
