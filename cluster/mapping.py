"""Mapping a plain function over a cluster with Ray Data."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from cluster.capacity import nodes

T = TypeVar("T")
R = TypeVar("R")


def map_on_cluster(function: Callable[[T], R], items: Iterable[T], gpus: int = 0) -> Iterator[R]:
    """`map`, in order, for items that are each worth a task: a second of work or more.

    Items wait in Ray's object store, which spills to disk, so no node has to see our files.
    """
    import pyarrow as pa
    import ray.data

    def table(value: object) -> Any:
        return pa.table({"item": pa.array([pickle.dumps(value)], pa.large_binary())})

    def apply(batch: Any) -> Iterator[Any]:
        for item in batch["item"].to_pylist():
            yield table(function(pickle.loads(item)))

    blocks = [ray.put(table(item)) for item in items]
    dataset = ray.data.from_arrow_refs(blocks)
    dataset.context.execution_options.preserve_order = True
    dataset.context.enable_progress_bars = False
    if not gpus:  # Or Ray Data would ask for more nodes, and those may have GPUs to pay for.
        cpus = max(1, sum(node.cpus for node in nodes()))
        dataset.context.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(
            cpu=cpus
        )
    mapped = dataset.map_batches(
        apply, batch_size=None, batch_format="pyarrow", num_cpus=1, num_gpus=gpus
    )
    for row in mapped.iter_rows():
        yield pickle.loads(row["item"])
