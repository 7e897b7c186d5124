"""Rebuild the shipped model `photos`: python examples/build_photos.py CALTECH COIL configs/photos.safetensors

CALTECH and COIL are folders or zips. It is fitted on Caltech categories other than the constellation paper's
four, and on COIL objects 1 to 60.
"""

import sys

import oneshot_jax as oneshot
from oneshot_jax.training import open_data

caltech_path, coil_path, output = sys.argv[1:]
config = oneshot.load_config(
    "gaussian-dinov2",
    {
        "data.per_class": None,
        "model.kind": "grouped-gaussian",
        "calibration.lessons": 1600,
        "protocol": {"kind": "n-way", "ways": 30, "untaught": 10},
        "calibration.queries": 800,
    },
)
caltech = open_data(config, caltech_path).without(["Faces", "Faces_easy", "Motorbikes", "airplanes", "Leopards"])
coil = open_data(config, coil_path).only(f"obj{number}" for number in range(1, 61))
known = {
    f"{name}/{label}": data.at(rows)
    for name, data in (("caltech", caltech.thinned(30)), ("coil", coil.thinned(36)))
    for label, rows in data.rows.items()
}
oneshot.fit(config, known).save(output)
