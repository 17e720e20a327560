"""Runs a model over Parquet files on the GPUs of a Ray cluster, with one InferenceSession an actor.

It needs `ray[data]`, and joins the cluster at RAY_ADDRESS. Every node must reach the three paths.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
import ray

import onnxruntime_ep_vulkan as vulkan

START_SECONDS = 600


def assigned_device(gpu_id: int | str, devices: list[vulkan.Device]) -> int | str:
    """The `device_id` for a GPU that Ray assigned.

    Ray hides the other GPUs with CUDA_VISIBLE_DEVICES, which Vulkan ignores. Its id is a UUID if the node was started
    with UUIDs in that variable. Otherwise it counts one vendor's cards in the order of their PCI addresses.
    """
    if not str(gpu_id).isdigit():
        return gpu_id
    best = devices[0]
    cards = [device for device in devices if (device.pci_vendor_id, device.type) == (best.pci_vendor_id, best.type)]
    if int(gpu_id) >= len(cards):
        raise ValueError(f"Ray assigned GPU {gpu_id}, but Vulkan has {len(cards)} like {best.name}")
    return sorted(cards, key=lambda device: device.pci_address)[int(gpu_id)].uuid


class Predictor:
    """Adds a column for each of the model's outputs, and one that names the worker."""

    def __init__(self, model: str) -> None:
        vulkan.register()
        vulkan.provider()  # Says what is missing on a node that has no usable device.
        (gpu_id,) = ray.get_gpu_ids()
        provider = vulkan.provider(device_id=assigned_device(gpu_id, vulkan.devices()))
        self._session = ort.InferenceSession(model, providers=[provider], enable_fallback=False)
        self._worker = f"node {ray.get_runtime_context().get_node_id()[:8]}, device {provider[1]['device_id']}"

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        # A column of lists arrives as an array of arrays.
        feeds = {each.name: np.stack(batch[each.name]) for each in self._session.get_inputs()}
        names = [each.name for each in self._session.get_outputs()]
        outputs = dict(zip(names, self._session.run(names, feeds), strict=True))
        return {**batch, **outputs, "worker": np.full(len(outputs[names[0]]), self._worker)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="an ONNX model whose inputs and outputs have the batch first")
    parser.add_argument("source", help="Parquet files with a column for each input, of its name and type")
    parser.add_argument("target", help="the folder for the result")
    parser.add_argument("--batch-size", type=int, default=64)
    arguments = parser.parse_args()

    ray.init()
    gpus = int(ray.cluster_resources().get("GPU", 0))
    if gpus == 0:
        parser.error("the cluster has no GPU; start each node that has one with `ray start --num-gpus=N`")
    # Otherwise the first actor to load the model could be handed most of a small data set.
    ray.data.DataContext.get_current().wait_for_min_actors_s = START_SECONDS
    # A block goes to one actor, and Ray reads small files into a single block.
    rows = ray.data.read_parquet(arguments.source).repartition(target_num_rows_per_block=arguments.batch_size)
    rows.map_batches(
        Predictor,
        fn_constructor_args=[str(arguments.model.resolve())],
        batch_size=arguments.batch_size,
        num_gpus=1,
        num_cpus=0,  # Leaves even a small node free to read and write.
        compute=ray.data.ActorPoolStrategy(size=gpus),
    ).write_parquet(arguments.target)


if __name__ == "__main__":
    main()
