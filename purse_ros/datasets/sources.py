"""Opening whatever the user gives as DATA."""

from pathlib import Path

from purse_ros.datasets.bags.bag import Bag
from purse_ros.datasets.bags.storage import is_bag, listing
from purse_ros.datasets.bop import BopFolder, splits_in
from purse_ros.datasets.bop_results import read_results
from purse_ros.datasets.options import DatasetOptions

Source = Bag | BopFolder


def open_data(path: Path, options: DatasetOptions, need_labels: bool = True) -> Source:
    if is_bag(path):
        return Bag(path, options, need_labels)
    bags = [each.name for each in path.glob("*") if each.is_dir() and is_bag(each)]
    if bags and not splits_in(path):
        raise ValueError(f"{path} holds bags: {listing(bags)}. Give each one that you mean as DATA.")
    folder = BopFolder(path, options.split, need_labels, options.sensor, options.depth)
    if options.truth or options.labels or options.span or options.answers is not None:
        raise ValueError(
            f"{path} is a BOP folder. Drop --truth, --labels, --span and --recorded, which are for bags."
        )
    if origin := options.poses:
        if not origin.file:
            raise ValueError(
                f"{path} is a BOP folder, so --poses must be a results file, which ends in .csv."
            )
        folder.given = read_results(origin.file, options.objects)
        if folder.ids.isdisjoint(folder.given):
            raise ValueError(
                f"{origin.file} has no pose for a frame of {path}. Check its scene_id, im_id and obj_id."
            )
    folder.simulated |= options.simulated
    return folder


def describe_truth(data: Source) -> str:
    return f"Truth from {', '.join(dict.fromkeys(each['source'] for each in data.origins)) or 'its notes'}."
