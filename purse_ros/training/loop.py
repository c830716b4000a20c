"""The training loop, which saves as it goes and resumes where it stopped."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import safetensors
import safetensors.torch
import torch
from torch.utils.data import Dataset
from tqdm import tqdm

from purse_ros.bundle import BASE, MANIFEST, MATCHER, WEIGHTS, Bundle
from purse_ros.networks.keypoints import PoseNetwork, Widths
from purse_ros.networks.layers import Network
from purse_ros.networks.matcher import Matcher
from purse_ros.settings import NetworkSettings, Settings
from purse_ros.support.files import reading_json, write_whole
from purse_ros.training.distillation import Pupil, prune, taught_losses
from purse_ros.training.job import TrainingJob
from purse_ros.training.loading import load_batches
from purse_ros.training.losses import batch_losses, pair_losses
from purse_ros.training.mining import mine
from purse_ros.training.pairs import Pairs
from purse_ros.training.quantization import int8_graphs
from purse_ros.training.replay import MatcherReplay, PoseReplay
from purse_ros.training.samples import Batches, Crop, Tile, Tiles
from purse_ros.training.steps import Step, plain_step, replaying_step

_PUPIL = "detector.safetensors"  # the checkpoint of a detector that is being taught
_PRUNING_BATCHES = 4
_SAVE_SECONDS = 60
_WARM_UP_STEPS = 30
_DECAY_SHARE = 0.9


def start(job: TrainingJob, folder: Path, initial: Path | None) -> None:
    """Store the job with its first checkpoints: the packaged weights, or the bundle `initial`'s."""
    job.photos()  # A bad one stops the run before anything is stored.
    real = job.real_frames()
    seen = set(real.digests if real else ())
    torch.manual_seed(job.seed)
    if initial is None:
        if not job.steps:
            raise ValueError("with no steps, the bundle would be useless. Give some --steps, or --init.")
        state, learnt = _read(BASE / WEIGHTS)[0], []
    else:
        remedy = "Give --init a bundle that `purse train` wrote."
        with reading_json(initial / MANIFEST, remedy) as manifest:
            seen.update(manifest["trained_frames"])
            inherited = NetworkSettings(**manifest["network"])
            least = max(inherited.min_confidence, NetworkSettings.min_confidence)
            if not job.extends:
                job = replace(job, settings=replace(inherited, min_confidence=least))
            learnt = [each["keypoints"] for each in manifest["objects"] if not each.get("network")]
            meshes = [model.keypoints.tolist() for model in job.models]
            lost = [each["name"] for each in manifest["objects"] if each["keypoints"] not in meshes]
            if lost and not job.extends:
                print(f"The new network will not know {', '.join(lost)}. --add-to keeps a bundle's objects.")
            if manifest.get("onnx"):
                raise ValueError("its heatmaps come from ONNX networks")
        if not job.steps and learnt != meshes:
            raise ValueError(
                f"{initial} was trained on other meshes or keypoints, so with no steps the bundle would be useless. "
                "Give its meshes in their order, with the same --units and --keypoints, or give some --steps."
            )
        state = _read(initial / WEIGHTS)[0]
    network = PoseNetwork(len(job.models), len(job.models[0].keypoints), Widths.of(state, "detector."))
    network.inherit(
        state,
        [learnt.index(own) if (own := each.keypoints.tolist()) in learnt else None for each in job.models],
    )
    source = initial if initial and (initial / MATCHER).exists() else BASE
    _save(network, 0, folder / WEIGHTS)
    _save(Matcher.from_state(_read(source / MATCHER)[0]), 0, folder / MATCHER)
    replace(job, trained_frames=tuple(sorted(seen))).save(folder)


def train(job: TrainingJob, folder: Path, device: str, seconds: float = float("inf")) -> Bundle | None:
    """Go on from the checkpoints in `folder`. Returns the bundle, or `None` if time or Ctrl-C ended it first."""
    deadline = time.monotonic() + seconds
    cv2.setNumThreads(0)
    real = job.real_frames()
    if real and not set(real.digests) <= set(job.trained_frames):
        raise ValueError(
            f"{job.real} has frames that it lacked when the run began. Remove them, or start a new run."
        )
    batches = Batches(job.stage(), job.models, job.settings, job.seed, real, job.occlusion)
    network = PoseNetwork.from_state(_read(folder / WEIGHTS)[0]).to(device)
    matcher = Matcher.from_state(_read(folder / MATCHER)[0]).to(device)
    if device == "cpu":
        pose_step, matcher_step = plain_step(network, _mined_losses), plain_step(matcher, pair_losses)
    else:
        pose_step = replaying_step(network, PoseReplay(network, job.steps), job.steps)
        matcher_step = replaying_step(matcher, MatcherReplay(matcher, job.matcher_steps), job.matcher_steps)
    if not (
        _fit(network, folder / WEIGHTS, batches, pose_step, job.steps, deadline)
        and _replace_detector(network, folder, Tiles(batches), job, deadline)
        and _fit(matcher, folder / MATCHER, Pairs(batches), matcher_step, job.matcher_steps, deadline)
    ):
        return None
    networks = {WEIGHTS: network.to_safetensors(), MATCHER: matcher.to_safetensors()}
    return Bundle(
        job.models, Settings(job.settings), networks | int8_graphs(networks, batches), job.trained_frames
    )


def _replace_detector(
    network: PoseNetwork, folder: Path, tiles: Tiles, job: TrainingJob, deadline: float
) -> bool:
    """Prune and teach a new one, if the job has steps for that. Returns whether they are done."""
    if not job.detector_steps:
        return True
    weights, checkpoint, device = network.to_safetensors(), folder / _PUPIL, network.task.device
    if not checkpoint.exists():
        torch.manual_seed(job.seed)
        images = np.concatenate([tiles[step][0].image for step in range(_PRUNING_BATCHES)])
        _save(prune(weights, images), 0, checkpoint)
    pupil = Pupil(network.objects).to(device)
    pupil.load_state_dict(_read(checkpoint)[0])
    losses = partial(taught_losses, PoseNetwork.from_safetensors(weights).to(device))
    network.detector = pupil.detector
    return _fit(pupil, checkpoint, tiles, plain_step(pupil, losses), job.detector_steps, deadline)


def _fit(
    network: Network,
    checkpoint: Path,
    batches: Dataset,
    learn: Step,
    steps: int,
    deadline: float,
) -> bool:
    """Train from the checkpoint's step on. Returns whether the last step was reached."""
    step = _read(checkpoint)[1]
    if step >= steps:
        return True
    cores = len(os.sched_getaffinity(0))
    workers = max(1, cores - 1 if next(network.parameters()).is_cuda else cores // 4)
    loader = load_batches(batches, range(step, steps), workers)
    averages: dict[str, float] = {}
    saved = time.monotonic()
    progress = tqdm(
        initial=step, total=steps, desc=checkpoint.stem, unit="step", mininterval=2, smoothing=0.05
    )
    with progress, _without_denormals(), suppress(KeyboardInterrupt):
        for since_start, batch in enumerate(loader, 1):
            # The optimiser's state is not saved, so each start warms up.
            losses = learn(batch, min(since_start / _WARM_UP_STEPS, 1, (1 - step / steps) / _DECAY_SHARE))
            if not math.isfinite(sum(losses.values())):
                raise ValueError(f"the loss is not finite at step {step}. Start again with another --seed.")
            step += 1
            for name, loss in losses.items():
                average = averages.get(name, 0.0)
                averages[name] = average + (loss - average) / min(since_start, 50)
            progress.set_postfix(averages, refresh=False)
            progress.update()
            now = time.monotonic()
            if now > deadline:
                break
            if now > saved + _SAVE_SECONDS:
                _save(network, step, checkpoint)
                saved = now
    _save(network, step, checkpoint)
    return step >= steps


@contextmanager
def _without_denormals() -> Iterator[None]:
    """A CPU is many times slower on them. SciPy's k-d tree crashes without them, so they are put back."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _mined_losses(
    network: PoseNetwork, crops: Crop, tiles: Tile, photo: torch.Tensor
) -> dict[str, torch.Tensor]:
    mine(network, crops, tiles, photo)
    return batch_losses(network, crops, tiles)


def _save(network: Network, step: int, checkpoint: Path) -> None:
    write_whole(checkpoint, network.to_safetensors({"step": str(step)}))


def _read(path: Path) -> tuple[dict[str, torch.Tensor], int]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            return safetensors.torch.load(path.read_bytes()), int((file.metadata() or {}).get("step", 0))
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is damaged ({error}). Copy it again, or start a new run.") from error
