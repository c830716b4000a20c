"""Opening whatever the user gives as DATA."""

from pathlib import Path

from purse_ros.datasets.bag import Bag
from purse_ros.datasets.bop import BopFolder
from purse_ros.datasets.choices import Choices
from purse_ros.datasets.storage import is_bag, listing

Source = Bag | BopFolder


def open_data(path: Path, choices: Choices, need_labels: bool = True) -> Source:
    if is_bag(path):
        return Bag(path, choices, need_labels)
    bags = [each.name for each in path.glob("*") if each.is_dir() and is_bag(each)]
    if bags and not any(path.glob("*/*/scene_camera.json")):
        raise ValueError(f"{path} holds bags: {listing(bags)}. Give each one that you mean as DATA.")
    folder = BopFolder(path, choices.split, need_labels)
    if choices.truth or choices.labels or choices.span or choices.answers is not None:
        raise ValueError(
            f"{path} is a BOP folder. Drop --truth, --labels, --span and --recorded, which are for bags."
        )
    return folder


def describe_truth(data: Source) -> str:
    return f"Truth from {', '.join(dict.fromkeys(each['source'] for each in data.origins)) or 'its notes'}."
