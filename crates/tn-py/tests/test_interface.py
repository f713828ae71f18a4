"""Programs and pickles of earlier releases keep working.

When making a release, run this file to add that release's listing and pickles to `released/`.
"""

import dataclasses
import enum
import inspect
import json
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import tn

RELEASED = Path(__file__).with_name("released")
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
SPECIAL_METHODS = ("__call__", "__enter__", "__exit__")

Parameter = list[str]
"""A name, a kind, and the default if there is one."""


def parameters(function: Any) -> list[Parameter]:
    return [
        [
            name,
            parameter.kind.name,
            *([] if parameter.default is parameter.empty else [repr(parameter.default)]),
        ]
        for name, parameter in inspect.signature(function).parameters.items()
    ]


def entries(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Each public name, with the parameters of a callable, the number of an enum's member, or else `None`."""
    if isinstance(value, enum.EnumMeta):
        yield from ((f"{name}.{key}", int(member)) for key, member in inspect.getmembers(value, is_member))
        return
    is_protocol = getattr(value, "_is_protocol", False)
    yield name, parameters(value) if callable(value) and not is_protocol else None
    if inspect.isclass(value):
        own = {key for base in value.__mro__ if base.__module__.split(".")[0] == "tn" for key in vars(base)}
        fields = (
            {field.name for field in dataclasses.fields(value)} if dataclasses.is_dataclass(value) else set()
        )
        for key in sorted(own | fields):
            if not key.startswith("_") or key in SPECIAL_METHODS:
                yield from entries(f"{name}.{key}", None if key in fields else getattr(value, key))


def is_member(value: Any) -> bool:
    return isinstance(value, enum.IntEnum)


def interface() -> dict[str, Any]:
    return dict(entry for name in [*tn.__all__, "__version__"] for entry in entries(name, getattr(tn, name)))


def accepts_old_calls(old: list[Parameter], new: list[Parameter]) -> bool:
    """Old parameters keep their names, kinds, places and defaults, and new ones are optional."""
    old_positional, new_positional = ([p[0] for p in side if p[1] in POSITIONAL] for side in (old, new))
    by_name = {parameter[0]: parameter for parameter in new}
    kept = all(by_name.pop(parameter[0], [])[: len(parameter)] == parameter for parameter in old)
    optional = all(len(added) == 3 or added[1].startswith("VAR_") for added in by_name.values())
    return kept and optional and new_positional[: len(old_positional)] == old_positional


def samples() -> list[Any]:
    """One of each kind of object that pickles. Later releases may only add to the end."""
    labelled = [(8, 2), [("a", 1), "b"], (2, 8), ["b", 7], (8, 2), [7, "d"], [("a", 1), "d"]]
    return [
        tn.contract_path(*labelled, shapes=True, optimize={"path": [(1, 2), (0, 1)], "slicing": [(7, 4)]})[1],
        tn.Circuit("1\n0 x 0"),
        tn.Model("MARKOV 1 2 1 1 0 2 4 6"),
        tn.Inference(1.0, [np.array([0.4, 0.6])]),
        tn.Device("simd", threads=1),
        tn.Optimizer(seed=3, samples=2, progress=False),
        tn.OptimizerOptions(
            path=tn.PathFinderOptions(num_cuts=2, algorithm=tn.GraphAlgo.KWAY),
            slicing=tn.SlicerOptions(min_slices=4),
            reconfiguration=tn.ReconfigOptions(num_leaves=5),
        ),
        tn.NetworkOptions(memory_limit="1 GiB", compute_type=tn.ComputeType.COMPUTE_32F),
        tn.SVDMethod(max_extent=3),
        tn.QRMethod(),
        tn.SVDInfo(4, 3, 0.25),
        tn.DecompositionOptions(device_id="simd"),
    ]


def test_released_names_and_signatures_remain() -> None:
    current = interface()
    listings = [json.loads(file.read_text()) for file in RELEASED.glob("*.json")]
    assert listings
    for name, old in (entry for listing in listings for entry in listing.items()):
        new = current[name]
        assert accepts_old_calls(old, new) if isinstance(old, list) else new == old, (name, old, new)


@pytest.mark.parametrize(
    ("changed", "is_accepted"),
    [
        (lambda a, b=1, d=0, *, c=2, e=3: 0, True),
        (lambda a=0, b=1, *, c=2: 0, True),
        (lambda a, d=0, b=1, *, c=2: 0, False),
        (lambda a, b=5, *, c=2: 0, False),
        (lambda x, b=1, *, c=2: 0, False),
        (lambda a, b=1: 0, False),
        (lambda a, b=1, *, c=2, d: 0, False),
    ],
)
def test_a_changed_signature_is_noticed(changed: Any, is_accepted: bool) -> None:
    assert accepts_old_calls(parameters(lambda a, b=1, *, c=2: 0), parameters(changed)) == is_accepted


@pytest.mark.parametrize("release", ["0.1.0", "today"])
def test_pickles_open_whole(release: str) -> None:
    fresh = samples()
    stored = pickle.dumps(fresh) if release == "today" else (RELEASED / f"{release}.pickle").read_bytes()
    info, circuit, model, inference, device, optimizer, *options = pickle.loads(stored)
    assert (info.path, info.slices, info.to_json()) == ([(1, 2), (0, 1)], [(7, 4)], fresh[0].to_json())
    assert circuit.amplitude("1") == 1
    assert model.log10_z() == pytest.approx(inference.log10_z)
    assert device.threads == 1
    assert (optimizer.seed, optimizer.samples, optimizer.progress) == (3, 2, False)
    assert optimizer(["ab", "bc"], "ac", dict.fromkeys("abc", 2)) == [(0, 1)]
    assert options == fresh[6 : 6 + len(options)]


def test_a_pickle_of_a_later_format_is_refused(monkeypatch: pytest.MonkeyPatch) -> None:
    with monkeypatch.context() as later:
        later.setattr("tn._pickles._FORMAT_VERSION", 99)
        stored = pickle.dumps(tn.SlicerOptions())
    with pytest.raises(ValueError, match="format version 99"):
        pickle.loads(stored)


if __name__ == "__main__":
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in interface().items())
    # The mode "x" refuses to replace the files of a release that is out.
    with (RELEASED / f"{tn.__version__}.json").open("x") as listing:
        listing.write(f"{{\n{lines}\n}}\n")
    with (RELEASED / f"{tn.__version__}.pickle").open("xb") as pickles:
        pickle.dump(samples(), pickles)
