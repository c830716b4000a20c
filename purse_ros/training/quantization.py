"""The networks as 8-bit ONNX graphs, whose activations' ranges are taken from training scenes."""

import io
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime.quantization import (
    CalibrationDataReader,
    CalibrationMethod,
    QuantType,
    quant_pre_process,
    quantize_static,
)
from torch import nn

from purse_ros.bundle import DETECT, MATCH, READ, int8_file
from purse_ros.networks.graphs import load_graphs
from purse_ros.training.pairs import Pairs
from purse_ros.training.rounding import round_kernels
from purse_ros.training.samples import Batches

_BATCHES = 2
_PERCENTILE = 99.99  # An activation's range ends here, since its rare outliers would make every step coarse.
_ARITHMETIC = ["Conv", "Add", "Relu", "Clip", "MaxPool"]
_MOVES = ["Resize", "Slice", "Concat", "Pad", "Gather", "Reshape", "Transpose"]
_Samples = list[tuple[np.ndarray, ...]]


def int8_graphs(networks: dict[str, bytes], batches: Batches) -> dict[str, bytes]:
    """By file name."""
    samples: dict[str, _Samples] = {DETECT: [], READ: [], MATCH: []}
    for step in range(_BATCHES):
        (crops, tiles, _), (pictures, pairs) = batches[step], Pairs(batches)[step]
        samples[DETECT] += zip([*tiles.image, *pictures])
        samples[READ] += zip(crops.image, np.asarray(crops.asked), strict=True)
        samples[MATCH] += zip([*pictures, *pictures], pairs.template.astype(np.float32), strict=True)
    passes = load_graphs(networks)
    return {int8_file(name): _quantized(name, module, samples[name]) for name, module in passes.items()}


class _Feeds(CalibrationDataReader):
    def __init__(self, feeds: Iterator[dict[str, np.ndarray]]) -> None:
        self._feeds = feeds

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def _quantized(name: str, module: nn.Module, samples: _Samples) -> bytes:
    batch = [torch.tensor(np.array(column)) for column in zip(*samples, strict=True)]
    round_kernels(module, batch)
    feeds = [{f"input{i}": np.asarray(each)[None] for i, each in enumerate(sample)} for sample in samples]
    example = tuple(map(torch.from_numpy, feeds[0].values()))
    # ONNX Runtime prints its progress, which would mean nothing to the user.
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(), redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")  # The tracer reports each size that it takes for a constant.
        exported, folded, result = (f"{folder}/{step}.onnx" for step in ("exported", "folded", "result"))
        torch.onnx.export(
            module,
            example,
            exported,
            input_names=list(feeds[0]),
            output_names=[f"output{i}" for i in range(len(module(*example)))],
            dynamic_axes={"input0": {1: "height", 2: "width"}} if name == DETECT else None,
            opset_version=18,
            dynamo=False,
        )
        quant_pre_process(exported, folded, skip_symbolic_shape=True)
        nodes = onnx.load(folded).graph.node
        quantize_static(
            folded,
            result,
            _Feeds(iter(feeds)),
            op_types_to_quantize=_ARITHMETIC + _MOVES,
            nodes_to_exclude=_heads(nodes),
            per_channel=True,
            reduce_range=True,
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
            calibrate_method=CalibrationMethod.Percentile,
            extra_options={"CalibPercentile": _PERCENTILE, "CalibTensorRangeSymmetric": False},
        )
        return Path(result).read_bytes()


def _heads(nodes: Sequence[onnx.NodeProto]) -> list[str]:
    """The nodes that stay in float32: those that read a head's weights, or the output of such a node."""
    names, tensors = [], set[str]()
    for node in nodes:
        if any("head" in each or "crop_bias" in each or each in tensors for each in node.input):
            names.append(node.name)
            tensors.update(node.output)
    return names
