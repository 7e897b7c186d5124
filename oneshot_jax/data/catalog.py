"""The public data sets that `oneshot fetch` can download."""

from pathlib import Path
from typing import NamedTuple

lazy import pooch

from oneshot_jax.runtime.errors import OneshotError, suggestion
from oneshot_jax.runtime.files import cache_folder


class Download(NamedTuple):
    url: str
    checksum: str
    pattern: str
    """Matches this file, or a repacked copy, in a folder that holds other sets too."""

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


_OMNIGLOT = "https://github.com/brendenlake/omniglot/raw/master/python/"

CATALOG = {
    "coil-100": [
        Download(
            "http://www.cs.columbia.edu/CAVE/databases/SLAM_coil-20_coil-100/coil-100/coil-100.zip",
            "sha1:402d86b63cf3ace831f2af03bc9889e5e5c3dd1a",
            "coil-100*.zip",
        )
    ],
    "caltech-101": [
        Download(
            "https://data.caltech.edu/records/mzrjq-6wc02/files/caltech-101.zip",
            "md5:3138e1922a9193bfa496528edbbc45d0",
            "caltech-101*.zip",
        )
    ],
    "omniglot": [
        Download(_OMNIGLOT + "images_background.zip", "md5:68d2efa1b9178cc56df9314c21c6e718", "*background.zip"),
        Download(
            _OMNIGLOT + "one-shot-classification/all_runs.zip",
            "sha256:437c1eeab0af8484112e1b4cc0f3d541ec727f7c47b9b202da738af9dfd6c325",
            "*all_runs.zip",
        ),
    ],
    # Apart from "omniglot": the official runs are drawn from these alphabets, so they are never known classes.
    "omniglot-evaluation": [
        Download(_OMNIGLOT + "images_evaluation.zip", "md5:6b91aef0f799c5bb55b94e3f2daec811", "*evaluation.zip")
    ],
}


def fetch(name: str) -> Path:
    """Download a catalog set, unless a good copy is there already, and give its folder."""

    if name not in CATALOG:
        raise OneshotError(f"No data set is named '{name}'. {suggestion(name, CATALOG)}")
    folder = cache_folder("data") / name
    for download in CATALOG[name]:
        try:
            pooch.retrieve(download.url, download.checksum, download.name, folder, progressbar=True)
        except (OSError, ValueError) as error:
            raise OneshotError(f"Could not download {download.url}: {error}") from error
    return folder


def fetched_files() -> list[Path]:
    paths = (cache_folder("data") / name / one.name for name, downloads in CATALOG.items() for one in downloads)
    return [path for path in paths if path.is_file()]


def locate(name: str) -> Path:
    folder = cache_folder("data") / name
    if not all((folder / download.name).exists() for download in CATALOG[name]):
        raise OneshotError(
            f"The data set '{name}' is not here. Run `oneshot fetch {name}`, or point --data at a copy."
        )
    return folder
