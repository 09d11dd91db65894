"""Input past a limit is an error, and never ends the process."""

import subprocess
import sys

import pytest

CAPPED = """
import resource, sys, turntree
resource.setrlimit(resource.RLIMIT_AS, (3000 << 20,) * 2)
store, P = turntree.Store(sys.argv[1]), ("chat", "ada")
id, repeated = store.create(P), [[["a" * 100_000] * 1000] * 1000] * 1000
try:
    eval(sys.argv[2])
except turntree.TooLargeError:
    store.append(P, id, "It still works.")
    print(len(store.transcript(P, id)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
@pytest.mark.parametrize(
    "call",
    [
        "store.append(P, id, 'q', ['a' * (1000 << 20)])",
        "store.append(P, id, 'q', ['a' * (10 << 20)] * 1000)",
        "store.append(P, id, 'q', ['r'], [{'v': repeated}])",
        "store.rename(P, id, 'é' * (1000 << 20))",
        "store.capture_turns(P, id, 'n_0000', repeated)",
        "store.put(P, {**store.get(P, id), 'nodes': {'n': {'x': repeated}}})",
        "store.replace(P, {**store.get(P, id), 'x': repeated})",
    ],
)
def test_oversize_input_under_a_memory_cap(path, call):
    assert subprocess.check_output([sys.executable, "-c", CAPPED, path, call], text=True) == "1\n"
