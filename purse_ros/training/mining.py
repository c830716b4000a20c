"""Hard negatives: the places in a photograph that the detector, as it is now, most takes for an object."""

import cv2
import numpy as np
import torch

from purse_ros.networks.boxes import elect_boxes
from purse_ros.networks.crops import Pyramid
from purse_ros.networks.keypoints import PoseNetwork
from purse_ros.settings import DetectionSettings
from purse_ros.training.precision import in_mixed_precision
from purse_ros.training.samples import Crop, Tile

_PADDING = 1.4


def mine(network: PoseNetwork, crops: Crop, tiles: Tile, photo: torch.Tensor) -> None:
    """Put them in place of up to half of the batch's crops without an object, and of its last tile."""
    device, size, pixels = network.task.device, crops.image.shape[1], np.asarray(photo)
    shrunk = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    with torch.no_grad():
        classes, votes = in_mixed_precision(
            network.eval().detector, torch.as_tensor(shrunk[None], device=device)
        )
    network.train()
    found = [
        (support, index, box)
        for index, probabilities in enumerate(classes[0].softmax(0)[:-1].cpu().numpy())
        for box, support in elect_boxes(probabilities, votes[0].cpu().numpy(), DetectionSettings(max_boxes=2))
    ]
    found.sort(key=lambda each: -each[0])
    pyramid = Pyramid(pixels)
    for slot, (_, index, box) in zip(np.flatnonzero(~np.asarray(crops.shown))[::2], found, strict=False):
        pitch = 2 * box[2] * _PADDING / size
        x, y = 2 * box[:2] - pitch * size / 2
        image = pyramid.crop(np.array([[pitch, 0, x], [0, pitch, y], [0, 0, 1]]), size)
        crops.image[slot], crops.presence[slot] = torch.from_numpy(image), 0
        torch.as_tensor(crops.asked)[slot] = index
    if found:
        size = tiles.image.shape[1]
        x, y = np.clip(found[0][2][:2] - size / 2, 0, len(shrunk) - size).astype(int)
        tiles.image[-1] = torch.from_numpy(shrunk[y : y + size, x : x + size])
        tiles.classes[-1], tiles.weights[-1] = network.objects, 1
