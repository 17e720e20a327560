"""Runs a command beside a Ray cluster of two workers on this machine: python ray_cluster.py GPU GPU COMMAND...

Each GPU is a worker's CUDA_VISIBLE_DEVICES. Nothing reaches beyond the loopback interface.
"""

import os
import subprocess
import sys
from unittest import mock


def main(gpus, command):
    # Ray reads these when it is imported. Without the first it finds its address by a route to a public DNS server.
    os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    # A node gives its agents 15 seconds to start, too few on a busy machine if each must compile Ray's modules anew.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    try:
        for gpu in gpus:
            # Even with statistics off, the API server asks the clouds' metadata services and reports that they are off.
            with mock.patch("ray._private.node.Node.start_api_server"):
                os.environ["CUDA_VISIBLE_DEVICES"] = gpu
                cluster.add_node(node_ip_address="127.0.0.1", num_cpus=1, num_gpus=1, no_monitor=True)
        del os.environ["CUDA_VISIBLE_DEVICES"]
        return subprocess.run(command, env=os.environ | {"RAY_ADDRESS": cluster.address}, timeout=900).returncode
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:3], sys.argv[3:]))
