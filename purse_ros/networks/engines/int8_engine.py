"""The CPU's engine: the bundle's 8-bit graphs, in ONNX Runtime."""

from typing import Any

import numpy as np
import onnxruntime

from purse_ros.bundle import DETECT, Bundle, int8_file
from purse_ros.networks.crops import Pyramid
from purse_ros.support.threads import parallel_map


def open_session(model: bytes, threads: int) -> onnxruntime.InferenceSession:
    """Its threads sleep while they wait, and leave the cores to other frames."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


class Int8Engine:
    """The detector has all the threads. A crop is too small to share, so several threads may each run one."""

    device, batched = "cpu", False

    def __init__(self, bundle: Bundle, threads: int) -> None:
        # With more objects than threads, each object's batches stay on its own thread.
        self.batch_threads = threads if len(bundle.objects) < threads else 1
        self._sessions = {
            name: open_session(bundle.networks[int8_file(name)], threads if name.startswith(DETECT) else 1)
            for name in bundle.graphs
            if int8_file(name) in bundle.networks
        }

    def frame(self, rgb: np.ndarray) -> Pyramid:
        return Pyramid(rgb)

    def run(self, name: str, *inputs: Any, outputs: int = 1) -> list[np.ndarray]:
        session, wanted = self._sessions[name], [f"output{i}" for i in range(outputs)]

        def run_one(*sample: Any) -> list[np.ndarray]:
            return session.run(wanted, {f"input{i}": np.asarray(each)[None] for i, each in enumerate(sample)})

        rows = parallel_map(self.batch_threads, run_one, *inputs)
        return [np.concatenate(column) for column in zip(*rows, strict=True)]

    def warm_up(self, name: str, *inputs: Any) -> None:
        self.run(name, *inputs)
