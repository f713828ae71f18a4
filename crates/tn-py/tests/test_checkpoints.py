"""Runs that stop and resume."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tn

RING = "ij,jk,kl,li->"
OPERANDS = list(np.random.default_rng(0).standard_normal((4, 12, 12)))


def test_a_stopped_run_resumes_with_its_own_plan(tmp_path: Path, caplog: pytest.LogCaptureFixture) -> None:
    file = tmp_path / "run.ckpt"

    def stop(stage: str, fraction: float) -> None:
        with pytest.raises(ValueError, match="another run is using"):
            tn.contract(RING, *OPERANDS, checkpoint=file)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tn.contract(RING, *OPERANDS, checkpoint=file, options={"progress": stop})
    expected = np.einsum(RING, *OPERANDS)
    with caplog.at_level(logging.INFO, "tn"):
        assert_allclose(tn.contract(RING, *OPERANDS, checkpoint=str(file), optimize={"samples": 3}), expected)
    assert "samples=0" in caplog.text

    reports: list[Any] = []
    network = tn.Network(RING, *OPERANDS, options={"progress": lambda *report: reports.append(report)})
    network.contract_path({"path": [(0, 2), (0, 1), (0, 1)]})
    assert_allclose(network.contract(checkpoint=file), expected)
    assert reports == [], "the file had every slice"
    assert [path.name for path in tmp_path.iterdir()] == ["run.ckpt"]


def test_scaled_runs_and_gradients_take_checkpoints(tmp_path: Path) -> None:
    network = tn.Network(RING, *OPERANDS, qualifiers=[{}, {"requires_gradient": True}, {}, {}])
    _, b, c, d = OPERANDS
    expected = (c @ d @ OPERANDS[0]).T
    for _ in range(2):
        assert_allclose(np.ldexp(*network.contract_scaled(checkpoint=tmp_path / "a")), np.sum(expected * b))
        plain = network.gradients(1.0, checkpoint=tmp_path / "b")[1]
        scaled = network.gradients_scaled(1.0, checkpoint=tmp_path / "c")[1]
        assert plain is not None and scaled is not None
        assert_allclose([plain, np.ldexp(*scaled)], [expected, expected])


def test_other_work_is_refused(tmp_path: Path) -> None:
    file = tmp_path / "run.ckpt"
    tn.contract(RING, *OPERANDS, checkpoint=file)
    saved = file.read_bytes()
    with pytest.raises(ValueError, match="other operands"):
        tn.contract(RING, *OPERANDS[::-1], checkpoint=file)
    with pytest.raises(ValueError, match="slices or checkpoint"):
        tn.Network(RING, *OPERANDS).contract(slices=[0], checkpoint=file)
    assert file.read_bytes() == saved


def test_a_checkpoint_in_another_precision_is_refused(tmp_path: Path) -> None:
    x = np.linspace(0, 1, 2048)
    narrow = tn.Network("i,i->", x, x, options={"compute_type": tn.ComputeType.COMPUTE_32F})
    narrow.contract_path({"slicing": [("i", 1)]})
    narrow.contract(checkpoint=tmp_path / "run")
    with pytest.raises(ValueError, match="computed in float32"):
        tn.Network("i,i->", x, x).contract(checkpoint=tmp_path / "run")
