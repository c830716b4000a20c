"""The training loop, which saves as it goes and resumes where it stopped."""

import os
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import cv2
import safetensors
import safetensors.torch
import torch
from torch.utils.data import DataLoader
from tqdm import tqdm

from purse_ros.bundle import Bundle
from purse_ros.files import write_whole
from purse_ros.network.model import PoseNetwork
from purse_ros.training.job import Job
from purse_ros.training.losses import batch_losses
from purse_ros.training.optimizer import Optimizer
from purse_ros.training.samples import Batches

PRETRAINED = "timm/resnet18.a1_in1k"
CHECKPOINT = "checkpoint.safetensors"
_SAVE_SECONDS = 60
_WARM_UP_STEPS = 30
_DECAY_SHARE = 0.9


def start(job: Job, folder: Path, initial: Bundle | None) -> None:
    """Store the job with its first checkpoint: pretrained weights, or those of `initial` that fit."""
    job.stage()  # Reads the photographs, so that a bad one stops the run before anything is stored.
    real = job.real_frames()
    seen = {*(real.digests if real else ()), *(initial.trained_frames if initial else ())}
    torch.manual_seed(job.seed)
    network = _network(job)
    if initial is None:
        state = {f"backbone.{name}": value for name, value in _pretrained().items()}
    else:
        state = safetensors.torch.load(initial.weights)
    own = network.state_dict()
    fitting = {name: value for name, value in state.items() if name in own and value.shape == own[name].shape}
    network.load_state_dict(fitting, strict=False)
    write_whole(folder / CHECKPOINT, network.to_safetensors({"step": "0"}))
    replace(job, trained_frames=tuple(sorted(seen))).save(folder)


def train(job: Job, folder: Path, device: torch.device, seconds: float = float("inf")) -> Bundle | None:
    """Go on from the checkpoint in `folder`. Returns the bundle, or `None` if time or Ctrl-C ended it first."""
    deadline = time.monotonic() + seconds
    torch.set_flush_denormal(True)
    cv2.setNumThreads(0)
    network = _network(job)
    step = _resume(network, folder / CHECKPOINT)
    network.to(device).train()
    optimizer = Optimizer(network)
    real = job.real_frames()
    if real and not set(real.digests) <= set(job.trained_frames):
        raise ValueError(
            f"{job.real} has frames that it lacked when the run began. Remove them, or start a new run."
        )
    batches = Batches(job.stage(), job.models, job.settings, job.seed, real)
    cores = len(os.sched_getaffinity(0))
    workers = max(1, cores - 1 if device.type == "cuda" else cores // 4)
    batches[0]  # Compiles the renderer once, before the workers fork.
    loader = DataLoader(batches, batch_size=None, sampler=range(step, job.steps), num_workers=workers)
    averages: dict[str, float] = {}
    saved = time.monotonic()
    progress = tqdm(
        initial=step, total=job.steps, desc="training", unit="step", mininterval=2, smoothing=0.05
    )
    with progress, suppress(KeyboardInterrupt):
        for since_start, (crops, tiles) in enumerate(loader, 1):
            losses = batch_losses(network, crops, tiles)
            total = torch.stack(list(losses.values())).sum()
            if not total.isfinite():
                raise ValueError(f"the loss is not finite at step {step}. Start again with another --seed.")
            network.zero_grad()
            total.backward()
            # The optimiser's state is not saved, so each start warms up.
            optimizer.step(min(since_start / _WARM_UP_STEPS, 1, (1 - step / job.steps) / _DECAY_SHARE))
            step += 1
            for name, loss in losses.items():
                average = averages.get(name, 0.0)
                averages[name] = average + (loss.item() - average) / min(since_start, 50)
            progress.set_postfix(averages, refresh=False)
            progress.update()
            now = time.monotonic()
            if now > deadline:
                break
            if now > saved + _SAVE_SECONDS:
                write_whole(folder / CHECKPOINT, network.to_safetensors({"step": str(step)}))
                saved = now
    write_whole(folder / CHECKPOINT, network.to_safetensors({"step": str(step)}))
    if step < job.steps:
        return None
    return Bundle(job.models, job.settings, network.to_safetensors(), job.trained_frames)


def _network(job: Job) -> PoseNetwork:
    return PoseNetwork(len(job.models), len(job.models[0].keypoints))


def _resume(network: PoseNetwork, checkpoint: Path) -> int:
    try:
        network.load_safetensors(checkpoint.read_bytes())
        with safetensors.safe_open(checkpoint, "pt") as file:
            return int(file.metadata()["step"])
    except safetensors.SafetensorError as error:
        raise ValueError(f"{checkpoint} is damaged ({error}). Copy it again, or start a new run.") from error


def _pretrained() -> dict[str, torch.Tensor]:
    from huggingface_hub import hf_hub_download  # Only a new run needs it.

    try:
        state = safetensors.torch.load_file(hf_hub_download(PRETRAINED, "model.safetensors"))
    except OSError as error:
        raise ValueError(
            f"the backbone {PRETRAINED} could not be downloaded ({type(error).__name__}). "
            "Connect to the network, or start from a bundle with --init demo."
        ) from error
    # Dead channels hold denormal numbers, on which a CPU is many times slower.
    return {name: value * (value.abs() > 1e-12) for name, value in state.items()}
