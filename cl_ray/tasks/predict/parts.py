"""Finished rows, in a small Parquet file for each chunk of images or each video, so that a rerun can skip them."""

import functools
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq

from cl_ray.data.frames import is_video
from cl_ray.io import files
from cl_ray.io.writing import discard, replacing
from cl_ray.store.records import digest_of
from cl_ray.tasks.predict.inputs import Input
from cl_ray.tasks.predict.outputs import PARTS, Outputs
from cl_ray.tasks.predict.rows import Row

ROW_GROUP = 1024
_Item = TypeVar("_Item")


def batched(items: Iterable[_Item], size: int) -> Iterator[list[_Item]]:
    iterator = iter(items)
    while batch := list(itertools.islice(iterator, size)):
        yield batch


def write_rows(location: str, rows: Iterable[Row], schema: pa.Schema) -> None:
    with replacing(location) as draft, pq.ParquetWriter(draft, schema) as writer:
        for group in batched(rows, ROW_GROUP):
            writer.write_table(_table(group, schema))


def _table(rows: list[Row], schema: pa.Schema) -> pa.Table:
    """Through JSON, because `Table.from_pylist` imports pandas, which takes as long as predicting an image."""
    lines = "\n".join(map(json.dumps, rows)).encode()
    reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines) + 1)
    parsing = pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
    return pyarrow.json.read_json(pa.BufferReader(lines), reading, parsing)


def read_rows(location: str, columns: list[str] | None = None) -> Iterator[Row]:
    with files.stream(location) as file:
        for group in pq.ParquetFile(file, pre_buffer=False).iter_batches(ROW_GROUP, columns=columns, use_threads=False):
            yield from group.to_pylist()


@dataclass(frozen=True)
class Parts:
    outputs: Outputs
    schema: pa.Schema

    def write(self, chunk: Sequence[Input], rows: Iterable[Row]) -> str:
        """Each row has its input's `key`. The name follows from the chunk, so that work done twice is kept once."""
        part = self.outputs.at(f"{PARTS}/{digest_of([each.key for each in chunk])[:32]}.parquet")
        self._write(part, rows)
        return part

    def keep(self, inputs: Iterable[Input], existing: set[str]) -> dict[str, str]:
        """Drop all rows but those of `inputs` that succeeded and still have their masks. Gives each key's part.

        This comes before any new work, which overwrites the masks that other rows point to.
        """
        wanted, done = {each.key for each in inputs}, dict[str, str]()
        folder = self.outputs.at(PARTS)
        for part in [f"{folder}/{name}" for name in files.walk(folder) if name.endswith(".parquet")]:
            held, bad = set(), set()
            for row in read_rows(part, ["key", "error", "mask"]):
                held.add(key := row["key"])
                if (
                    key not in wanted
                    or key in done
                    or row["error"]
                    or (row.get("mask") and row["mask"] not in existing)
                ):
                    bad.add(key)
            if held == bad:
                discard(part)
            elif bad:
                self._write(part, [row for row in read_rows(part) if row["key"] not in bad])
            done |= dict.fromkeys(held - bad, part)
        return done

    def in_order(self, inputs: Iterable[Input], done: dict[str, str]) -> Iterator[Row]:
        @functools.lru_cache(maxsize=8)
        def images(part: str) -> dict[str, Row]:
            return {row["key"]: row for row in read_rows(part)}

        for each in inputs:
            yield from read_rows(done[each.key]) if is_video(each.location) else [images(done[each.key])[each.key]]

    def _write(self, part: str, rows: Iterable[Row]) -> None:
        write_rows(part, rows, self.schema.append(pa.field("key", pa.string())))
