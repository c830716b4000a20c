"""The three graphs that inference runs, each a network with its decoding, from pixels to a few numbers.

This is their only definition. PyTorch runs it as it is, and `purse train` exports it for ONNX Runtime.
"""

from itertools import count, takewhile

import torch
from torch import Tensor, nn

from purse_ros.bundle import DETECT, MATCH, MATCHER, READ, WEIGHTS, numbered
from purse_ros.networks.heatmaps import decode_heatmaps
from purse_ros.networks.keypoints import Detector, PoseNetwork
from purse_ros.networks.matcher import Matcher


class _Detect(nn.Module):
    def __init__(self, network: Detector) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> tuple[Tensor]:
        """(B,H,W,3) uint8 to (B,3+objects+1,h,w): the cells' votes for boxes, then their probabilities."""
        classes, boxes = self.network(images)
        odds = (classes - classes.amax(1, keepdim=True)).float().exp()  # ONNX's softmax is slow on this axis.
        return (torch.cat([boxes.float(), odds / odds.sum(1, keepdim=True)], 1),)


class _Read(nn.Module):
    def __init__(self, network: PoseNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, crops: Tensor, objects: Tensor) -> tuple[Tensor, Tensor]:
        """(B,S,S,3) uint8 and (B,) indices to (B,1+7K), the presence and the keypoints; and the vote fields."""
        output = self.network(crops, objects)
        presence, keypoints = output.presence.gather(1, objects[:, None]), output.heatmaps.float()
        fields = torch.cat([output.mask[:, None], output.votes.flatten(1, 2)], 1)
        return torch.cat([presence.float(), decode_heatmaps(keypoints).flatten(1)], 1), fields.float()


class _Match(nn.Module):
    def __init__(self, matcher: Matcher) -> None:
        super().__init__()
        self.matcher = matcher

    def forward(self, crops: Tensor, templates: Tensor) -> tuple[Tensor]:
        """(B,S,S,3) and (B,S,S,8) to (B,1+6hw): the presence, then the flow, whiteners and visibility."""
        output = self.matcher(crops, templates)
        parts = output.presence[:, None], output.flow, output.whiteners, output.visible
        return (torch.cat([part.flatten(1) for part in parts], 1).float(),)


def load_graphs(networks: dict[str, bytes]) -> dict[str, nn.Module]:
    """Those that a bundle's networks allow, in float32 on the CPU."""
    graphs: dict[str, nn.Module] = {MATCH: _Match(Matcher.from_safetensors(networks[MATCHER]))}
    for index in takewhile(lambda index: numbered(WEIGHTS, index) in networks, count()):
        network = PoseNetwork.from_safetensors(networks[numbered(WEIGHTS, index)])
        graphs |= {numbered(DETECT, index): _Detect(network.detector), numbered(READ, index): _Read(network)}
    return {name: module.eval() for name, module in graphs.items()}
