"""Import a ChatGPT export, against Python's `json.load` alone on the same file.

Usage: python benches/formats.py [--megabytes 1000] [--runs 3] [--command PATH] [DIRECTORY]

The export is written to DIRECTORY, and used again if it is there.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
import zipfile
from pathlib import Path

from measure import COMMAND, disk
from workload import Object, passages, words

LOAD = "import json, os, sys; kept = json.load(open(sys.argv[1], 'rb')); os._exit(0)"


def conversation(chance: random.Random, start: float) -> Object:
    """1 to 30 exchanges. A tenth are regenerated, and a tenth run code."""
    mapping: Object = {}

    def new_id() -> str:
        return str(uuid.UUID(int=chance.getrandbits(128)))

    def prose(at_least: int) -> str:
        text = ""
        while len(text) < at_least:
            text += chance.choice(passages() or words()) + "\n\n"
        return text

    def add(parent: str | None, role: str, content: Object, recipient: str = "all") -> str:
        id = new_id()
        metadata = {"request_id": new_id(), "message_source": None, "timestamp_": "absolute"}
        if role != "user":
            metadata |= {
                "finish_details": {"type": "stop", "stop_tokens": [200002]},
                "is_complete": True,
                "citations": [],
                "content_references": [],
                "model_slug": "gpt-4o",
                "default_model_slug": "auto",
                "parent_id": parent,
            }
        message = {
            "id": id,
            "author": {"role": role, "name": "python" if role == "tool" else None, "metadata": {}},
            "create_time": start + 20 * len(mapping) + chance.random(),
            "update_time": None,
            "content": content,
            "status": "finished_successfully",
            "end_turn": role == "assistant",
            "weight": 1.0,
            "metadata": metadata,
            "recipient": recipient,
            "channel": None,
        }
        mapping[id] = {"id": id, "message": message, "parent": parent, "children": []}
        if parent:
            mapping[parent]["children"].append(id)
        return id

    def text(at_least: int) -> Object:
        return {"content_type": "text", "parts": [prose(at_least)]}

    leaf = add(None, "system", text(0))
    for _ in range(chance.randint(1, 30)):
        leaf = add(leaf, "user", text(60))
        if chance.random() < 0.1:
            add(leaf, "assistant", text(1000))
        if chance.random() < 0.1:
            leaf = add(leaf, "assistant", {"content_type": "code", "text": prose(200)}, "python")
            leaf = add(leaf, "tool", {"content_type": "execution_output", "text": prose(500)})
        leaf = add(leaf, "assistant", text(1000))
    return {
        "title": prose(30)[:30],
        "create_time": start,
        "update_time": start + 20 * len(mapping),
        "mapping": mapping,
        "current_node": leaf,
        "conversation_id": new_id(),
    }


def write_export(directory: Path, megabytes: int) -> None:
    chance, start = random.Random(1), 1.7e9
    with open(directory / "conversations.json", "w") as file:
        while file.tell() < megabytes * 1e6:
            start += 3600
            file.write((", " if file.tell() else "[") + json.dumps(conversation(chance, start)))
        file.write("]")
    with zipfile.ZipFile(
        directory / "export.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as zip:
        zip.write(directory / "conversations.json", "conversations.json")


def run(*arguments: object) -> tuple[float, float]:
    """A process's seconds, and its peak memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, arguments)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - start, usage.ru_maxrss / 1000


def compare(directory: Path, command: Path, runs: int) -> None:
    export = directory / "conversations.json"

    def imported(source: Path) -> tuple[float, float]:
        with tempfile.TemporaryDirectory(dir=directory) as scratch:
            figures = run(command, "import", Path(scratch, "store"), source)
            sizes.append(disk(Path(scratch)))
            return figures

    sizes: list[int] = []
    ways = {
        "`turntree import conversations.json`": lambda: imported(export),
        "`turntree import export.zip`": lambda: imported(directory / "export.zip"),
        "`json.load` alone": lambda: run(sys.executable, "-c", LOAD, export),
    }
    names, figures = list(ways), {name: [] for name in ways}
    for number in range(runs):
        for name in names[number % 3 :] + names[: number % 3]:
            figures[name].append(ways[name]())
    print(f"{export.stat().st_size / 1e6:,.0f} MB of JSON becomes {sizes[0] / 1e6:,.0f} MB")
    for name, all in figures.items():
        times, peaks = zip(*all, strict=True)
        print(f"| {name} | {statistics.median(times):.1f} s | {max(peaks):,.0f} MB |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("directory", nargs="?", type=Path)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--command", type=Path, default=COMMAND)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        directory = options.directory or Path(scratch)
        if not (directory / "export.zip").exists():
            directory.mkdir(parents=True, exist_ok=True)
            write_export(directory, options.megabytes)
        if options.runs:
            compare(directory, options.command, options.runs)
