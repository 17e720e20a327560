"""examples/batch_with_ray.py: its choice of a device, and a run on two workers."""

import dataclasses
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import onnxruntime_ep_vulkan as vulkan
from harness import normal

pytest.importorskip("ray")

import pyarrow as pa
import pyarrow.parquet as pq

from examples import batch_with_ray

FILES, ROWS = 16, 5


def machine():
    """Two NVIDIA cards, the better one further down the bus, behind one that is too old, and an integrated GPU."""
    kinds = [(0, "best", 0x10DE, "discrete", "c1"), (1, "second", 0x10DE, "discrete", "41")]
    kinds += [(2, "integrated", 0x8086, "integrated", "00"), (None, "old", 0x10DE, "discrete", "01")]
    real = vulkan.devices()[0]
    return [
        dataclasses.replace(real, id=index, uuid=uuid, pci_vendor_id=vendor, type=kind, pci_address=f"0000:{bus}:00.0")
        for index, uuid, vendor, kind, bus in kinds
    ]


@pytest.mark.parametrize(("gpu_id", "expected"), [(0, "old"), (1, "second"), ("2", "best"), ("GPU-1a", "GPU-1a")])
def test_assignment_counts_one_vendors_cards_along_the_bus(gpu_id, expected):
    assert batch_with_ray.assigned_device(gpu_id, machine()) == expected


def test_assignment_of_a_card_that_vulkan_lacks():
    with pytest.raises(ValueError, match="Ray assigned GPU 3, but Vulkan has 3"):
        batch_with_ray.assigned_device(3, machine())


def test_two_workers_share_the_rows(model, tmp_path):
    x = normal((FILES * ROWS, 4))
    Path("source").mkdir()
    for rows in np.split(np.arange(len(x)), FILES):
        pq.write_table(pa.table({"row": rows, "x": list(x[rows])}), f"source/{rows[0]}.parquet")

    # One worker has its GPU by index and the other by UUID.
    cluster = [sys.executable, Path(__file__).with_name("ray_cluster.py"), "0", f"GPU-{vulkan.devices()[0].uuid}"]
    paths = [tmp_path / name for name in ("model.onnx", "source", "target")]
    # Ray's sockets need a shorter path than tmp_path.
    with tempfile.TemporaryDirectory() as folder:
        command = [*cluster, sys.executable, batch_with_ray.__file__, *paths, f"--batch-size={ROWS}"]
        result = subprocess.run(command, env=os.environ | {"RAY_TMPDIR": folder}, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr

    table = pq.read_table("target").sort_by("row").to_pydict()
    np.testing.assert_allclose(np.stack(table["y"]), model(x), rtol=1e-4, atol=1e-5)
    assert len(set(table["worker"])) == 2
