"""Sets published for photographs with none of the objects: python experiments/ghosts.py BUNDLE PHOTOS

The photographs must not be the backgrounds that trained the bundle.
"""

import sys
from pathlib import Path

import numpy as np

from purse_ros.bundle import Bundle, bundle_folder
from purse_ros.geometry import Camera
from purse_ros.perception.observation import Observation
from purse_ros.perception.pipeline import Pipeline
from purse_ros.support.tables import format_table
from purse_ros.training.backgrounds import read_photos

bundle = Bundle.load(bundle_folder(sys.argv[1]))
pipeline, confidences = Pipeline(bundle), []
for photo in read_photos(Path(sys.argv[2])):
    height, width = photo.shape[:2]
    found = list(
        pipeline(
            Observation(photo, Camera([[572, 0, width / 2], [0, 572, height / 2], [0, 0, 1]], width, height))
        )
    )
    confidences.append(
        [
            max((seen.confidence for seen in found if seen.model is model), default=0)
            for model in bundle.objects
        ]
    )
rows = [
    [f"confidence, on {len(confidences)} photographs", *(model.name for model in bundle.objects), "(all)"]
]
for least in (bundle.settings.network.min_confidence, 0.2, 0.3, 0.4, 0.5):
    rates = (np.array(confidences) >= least).mean(axis=0)
    rows.append([f"{least:g} or more", *(f"{rate:.1%}" for rate in (*rates, rates.mean()))])
print(format_table(rows))
