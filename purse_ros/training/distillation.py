"""A new detector: the keypoint network's trunk is pruned to narrow widths, and then taught by the whole one."""

import cv2
import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from purse_ros.networks.grid import STRIDE
from purse_ros.networks.keypoints import NARROW, WIDE, Detector, PoseNetwork
from purse_ros.networks.layers import Network
from purse_ros.training.losses import tile_losses
from purse_ros.training.samples import Tile

_TEACHING_WEIGHT = 3.0  # of a squared error, over the variance of the teacher's features


class Pupil(Network):
    """A detector, with two heads that guess the teacher's wider features from its own. Only training uses them."""

    def __init__(self, objects: int) -> None:
        super().__init__()
        self.objects, self.detector = objects, Detector(objects, NARROW).requires_grad_(True)
        self.coarse_head = nn.Conv2d(NARROW.coarse[0], WIDE.coarse[0], 1, bias=False)
        self.top_head = nn.Conv2d(NARROW.top[0], WIDE.top[0], 1, bias=False)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def train(self, mode: bool = True) -> "Pupil":
        """Pruning damages the backbone's first layers too, so they learn here, though they are frozen elsewhere."""
        for module in self.modules():
            module.training = mode
        return self


def _wiring() -> list[tuple[str, str, str, str]]:
    """The trunk's convolutions: each one's name, its normalisation's, and the channels that it reads and writes.

    Channels that are added together have one name, since they must be kept or dropped together.
    """
    layers = [("backbone.conv1", "backbone.bn1", "colours", "stem")]
    plain = [
        ("from_context", "context", "coarse"),
        ("middle", "coarse", "middle"),
        ("from_middle", "middle", "top"),
        ("from_fine", "fine", "top"),
    ]
    for block, reads, writes in (
        ("backbone.layer1.0", "stem", "stem"),
        ("backbone.layer1.1", "stem", "stem"),
        ("backbone.layer2.0", "stem", "fine"),
        ("backbone.layer2.1", "fine", "fine"),
        ("backbone.layer3.0", "fine", "coarse"),
        ("backbone.layer3.1", "coarse", "coarse"),
        ("context", "coarse", "context"),
        ("top", "top", "top"),
    ):
        layers.append((f"{block}.conv1", f"{block}.bn1", reads, f"inside {block}"))
        layers.append((f"{block}.conv2", f"{block}.bn2", f"inside {block}", writes))
        if reads != writes:
            plain.append((f"{block}.downsample", reads, writes))
    return layers + [(f"{name}.0", f"{name}.1", reads, writes) for name, reads, writes in plain]


@torch.no_grad()
def prune(weights: bytes, images: np.ndarray) -> Pupil:
    """Keep those channels of a stored keypoint network that matter most on these tiles."""
    teacher, state = PoseNetwork.from_safetensors(weights), safetensors.torch.load(weights)
    ranks, pupil = _ranked_channels(teacher, images), Pupil(teacher.objects)
    narrow = pupil.detector.state_dict()
    for conv, norm, reads, writes in _wiring():
        kernel = narrow[f"{conv}.weight"]
        outputs, inputs = ranks[writes][: kernel.shape[0]], ranks[reads][: kernel.shape[1]]
        kernel.copy_(state[f"{conv}.weight"][outputs][:, inputs])
        for part in ("weight", "bias", "running_mean", "running_var"):
            narrow[f"{norm}.{part}"].copy_(state[f"{norm}.{part}"][outputs])
    # The first guess is that each kept channel is as it was, and that the others are zero.
    for head, channels in ((pupil.coarse_head, "coarse"), (pupil.top_head, "top")):
        head.weight.zero_()[ranks[channels][: head.in_channels], torch.arange(head.in_channels)] = 1
    return pupil


def _ranked_channels(teacher: PoseNetwork, images: np.ndarray) -> dict[str, Tensor]:
    """The most important first: those that vary most, times the weights that read them."""
    reads = {teacher.get_submodule(conv): channels for conv, _, channels, _ in _wiring()}
    importance: dict[str, Tensor] = {}

    def measure(conv: nn.Conv2d, inputs: tuple[Tensor]) -> None:
        effect = inputs[0].var((0, 2, 3)) * conv.weight.square().sum((0, 2, 3))
        importance[reads[conv]] = importance.get(reads[conv], 0) + effect / effect.sum()

    hooks = [conv.register_forward_pre_hook(measure) for conv in reads]
    top = teacher.features(torch.from_numpy(images)).top.var((0, 2, 3))
    for hook in hooks:
        hook.remove()
    # The last block may fill a channel that was empty before it, and that only the heads read.
    importance["top"] += top / top.sum()
    ranks = {channels: each.argsort(descending=True) for channels, each in importance.items()}
    return ranks | {"colours": torch.arange(3)}


def taught_losses(teacher: PoseNetwork, pupil: Pupil, tiles: Tile, photo: Tensor) -> dict[str, Tensor]:
    """The detector's own losses, and the errors of its guesses at the teacher's features."""
    tiles.image[-1] = _hardest_tile(pupil, photo, tiles.image.shape[1])
    tiles.classes[-1], tiles.weights[-1] = pupil.objects, 1
    device = teacher.task.device
    labels = {name: torch.as_tensor(value, device=device) for name, value in tiles._asdict().items()}
    own, wanted = pupil.detector.features(labels["image"]), teacher.features(labels["image"])
    return {
        **tile_losses(pupil.detector.read(own.top), labels),
        "coarse": _teaching_loss(pupil.coarse_head(own.coarse), wanted.coarse),
        "top": _teaching_loss(pupil.top_head(own.top), wanted.top),
    }


def _teaching_loss(guess: Tensor, wanted: Tensor) -> Tensor:
    return _TEACHING_WEIGHT * functional.mse_loss(guess, wanted) / wanted.var()


@torch.no_grad()
def _hardest_tile(pupil: Pupil, photo: Tensor, size: int) -> Tensor:
    """The part of a photograph with no objects that the detector, as it is now, most takes for one."""
    shrunk = torch.from_numpy(
        cv2.resize(np.asarray(photo), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    )
    classes = pupil.eval().detector(shrunk[None].to(pupil.top_head.weight.device)).classes
    pupil.train()
    empty = classes[0].softmax(0)[-1]
    cell = np.array(divmod(int(empty.argmin()), empty.shape[1]))
    y, x = np.clip(STRIDE * cell - size // 2, 0, len(shrunk) - size)
    return shrunk[y : y + size, x : x + size]
