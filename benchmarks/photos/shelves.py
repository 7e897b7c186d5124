"""The pictures that `photos` is fitted and tested on: real ones, and variants made from them."""

import csv
import importlib.resources
import io
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps

from oneshot_jax.data import clutter
from oneshot_jax.data import symbols as generated
from oneshot_jax.data.pictures import Picture

CIFAR_FS_TEST = frozenset(
    [
        "baby",
        "bed",
        "bicycle",
        "chimpanzee",
        "fox",
        "leopard",
        "man",
        "pickup_truck",
        "plain",
        "poppy",
        "rocket",
        "rose",
        "snail",
        "sweet_pepper",
        "table",
        "telephone",
        "wardrobe",
        "whale",
        "woman",
        "worm",
    ]
)
# These two tables are model-labelled, from contact sheets: which COIL objects are of one kind,
# and where in Caltech's `Faces` the next person's frames begin.
COIL_KINDS = {
    "car": (6, 8, 15, 19, 23, 27, 69, 76, 91, 100),
    "cup": (10, 11, 16, 18, 43, 45, 59, 81, 89),
    "boat": (3, 38, 42, 78),
    "can": (7, 49, 62, 93, 99),
    "block": (12, 41, 51, 77, 80),
    "box": (1, 31, 46, 54, 79, 96),
    "gum": (67, 84, 98),
    "bottle": (5, 13, 24, 33, 50, 61, 64, 92),
    "figure": (14, 17, 52),
    "tin": (29, 32),
    "jar": (26, 71),
    "tub": (70, 95),
    "pepper": (63, 82),
    "ring": (47, 94),
    "vase": (30, 58),
    "pot": (25, 56),
    "floss": (9, 65),
    "deodorant": (22, 88, 90),
    "hook": (36, 85),
}
FIRST_FRAME_OF_SITTER = (
    *(1, 22, 42, 47, 69, 90, 112, 133, 138, 160, 164, 169, 175, 195, 215, 242, 262),
    *(264, 286, 306, 326, 346, 366, 388, 390, 392, 398, 419),
)
_ALPHABETS = ("Greek", "Korean", "Tifinagh", "Bengali", "Futurama")


class Shot(NamedTuple):
    kind: str
    thing: str
    """Empty where each picture shows another object."""
    image: Image.Image
    original: Picture | None = None
    """The file that it was made from."""


class Archive:
    def __init__(self, path: Path):
        self._zip = zipfile.ZipFile(path)
        self.folders: dict[str, list[str]] = defaultdict(list)
        for name in sorted(self._zip.namelist()):
            if name.endswith((".jpg", ".png")):
                self.folders[str(PurePosixPath(name).parent)].append(name)

    def image(self, name: str) -> Image.Image:
        return Image.open(self._zip.open(name)).convert("RGB")

    def shot(self, kind: str, thing: str, name: str, box: tuple[int, ...] | None = None) -> Shot:
        return Shot(kind, thing, self.image(name).crop(box), Picture(name, lambda: self._zip.read(name)))

    def crops(self) -> dict[str, list[tuple[str, tuple[int, ...]]]]:
        """The file and the box of each label's instances."""
        found = defaultdict(list)
        for row in csv.DictReader(io.TextIOWrapper(self._zip.open("boxes.csv"))):
            box = tuple(int(row[side]) for side in ("left", "top", "right", "bottom"))
            if min(box[2] - box[0], box[3] - box[1]) >= 40:
                found[row["label"]].append((row["path"], box))
        return found


def _spaced[T](items: Sequence[T], most: int) -> list[T]:
    return [items[place * len(items) // min(most, len(items))] for place in range(min(most, len(items)))]


def _warped(image: Image.Image, rng: np.random.Generator, reach: tuple[float, float]) -> Image.Image:
    """Each corner moves inwards by a share of the side that is drawn from `reach`."""
    corners, inwards = np.array([[0, 0], [0, 1], [1, 1], [1, 0]]), np.array([[1, 1], [1, -1], [-1, -1], [-1, 1]])
    quad = (corners + inwards * rng.uniform(*reach, (4, 2))) * image.size
    return image.transform(image.size, Image.Transform.QUAD, quad.ravel().tolist(), Image.Resampling.BILINEAR)


def _relit(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        image = enhancer(image).enhance(rng.uniform(0.7, 1.25))
    return image.filter(ImageFilter.GaussianBlur(rng.uniform(0, image.width / 250)))


def _pasted(cutout: Image.Image, ground: Image.Image, rng: np.random.Generator, least: float) -> Image.Image:
    scene = ImageOps.fit(_warped(ground, rng, (0.15, 0.35)), (256, 256))
    cutout = ImageOps.contain(cutout, (round(256 * rng.uniform(least, 0.9)),) * 2)
    scene.paste(cutout, tuple(int(rng.integers(257 - side)) for side in cutout.size), cutout)
    return _relit(scene, rng)


def _categories(data: Path, part: slice) -> Iterator[list[Shot]]:
    archive = Archive(data / "caltech-101-subset.zip")
    for folder, names in archive.folders.items():
        if not folder.endswith(("BACKGROUND_Google", "Faces", "Motorbikes", "airplanes", "Leopards")):
            yield [archive.shot(PurePosixPath(folder).name, "", name) for name in names[part]]


def _grounds(data: Path, rng: np.random.Generator) -> Callable[[], Image.Image]:
    archive = Archive(data / "caltech-101-subset.zip")
    names = archive.folders["101_ObjectCategories/BACKGROUND_Google"]
    return lambda: archive.image(names[rng.integers(len(names))])


def categories(data: Path, rng: np.random.Generator) -> Iterator[Shot]:
    for shots in _categories(data, slice(10)):
        yield from shots


def shrunk_categories(data: Path, rng: np.random.Generator) -> Iterator[Shot]:
    for shots in _categories(data, slice(10, 17)):
        yield from (shot._replace(image=ImageOps.fit(shot.image, (28, 28))) for shot in shots)


def drawn_categories(data: Path, rng: np.random.Generator) -> Iterator[Shot]:
    """Like pencil sketches: what is darker than its surroundings is dark, and all else is white."""
    for shots in _categories(data, slice(23, 27)):
        for shot in shots:
            grey = ImageOps.contain(shot.image, (200, 200)).convert("L")
            shade = np.asarray(grey) / (np.asarray(grey.filter(ImageFilter.GaussianBlur(3))) + 1e-3)
            yield shot._replace(image=Image.fromarray(np.uint8(255 * shade.clip(0, 1) ** 2)).convert("RGB"))


def reframed_photos(data: Path, rng: np.random.Generator) -> Iterator[Shot]:
    for shots in list(_categories(data, slice(17, 23)))[::3]:
        for number, shot in enumerate(shots):
            for view in range(4):
                seen = _relit(_warped(shot.image, rng, (0, 0.28)), rng)
                yield shot._replace(thing=f"photo{number}", image=ImageOps.mirror(seen) if view % 2 else seen)


def _turntable(data: Path, rng: np.random.Generator, views: int) -> Iterator[Shot]:
    archive = Archive(data / "coil-100.zip")
    kinds = {number: kind for kind, numbers in COIL_KINDS.items() for number in numbers}
    for number in range(1, 101):
        for angle in rng.choice(72, views, replace=False) * 5:
            thing = f"obj{number}"
            yield archive.shot(kinds.get(number, thing), thing, f"coil-100/{thing}__{angle}.jpg")


def turntable(data: Path, rng: np.random.Generator) -> Iterator[Shot]:
    return _turntable(data, rng, 7)


def _cut_out(image: Image.Image) -> Image.Image:
    bright = np.asarray(image).max(2) > 62
    # Dark patches that have the object on all four sides belong to it.
    inside = [np.maximum.accumulate(np.flip(bright, axis), axis) for axis in (0, 1)]
    mask = np.flip(inside[0], 0) & np.flip(inside[1], 1)
    image.putalpha(Image.fromarray(mask & np.maximum.accumulate(bright, 0) & np.maximum.accumulate(bright, 1)))
    return image


def belongings(data: Path, rng: np.random.Generator) -> Iterator[Shot]:
    ground = _grounds(data, rng)
    for shot in _turntable(data, rng, 5):
        cutout = _cut_out(shot.image).rotate(rng.uniform(-25, 25), Image.Resampling.BICUBIC, expand=True)
        yield shot._replace(image=_pasted(cutout, ground(), rng, 0.6))


def on_white(data: Path, rng: np.random.Generator) -> Iterator[Shot]:
    for shot in _turntable(data, rng, 1):
        page = Image.new("RGB", (160, 160), "white")
        page.paste(cutout := _cut_out(shot.image), (16, 16), cutout)
        yield shot._replace(image=page)


def _products(archive: Archive) -> Iterator[Shot]:
    for folder, names in archive.folders.items():
        path = folder.split("/")
        kind = path[1].removeprefix("Brown-Cap-")  # The two archives file the mushroom differently.
        yield from (archive.shot(kind, path[-1], name) for name in _spaced(names, 8))


def groceries(data: Path, rng: np.random.Generator) -> Iterator[Shot]:
    return _products(Archive(data / "grocery.zip"))


def catalogue(data: Path, rng: np.random.Generator) -> Iterator[Shot]:
    return _products(Archive(data / "grocery-catalogue.zip"))


def thumbnails(data: Path, rng: np.random.Generator) -> Iterator[Shot]:
    archive = Archive(data / "cifar-100-subset.zip")
    for kind, names in archive.folders.items():
        if kind not in CIFAR_FS_TEST:
            yield from (archive.shot(kind, "", name) for name in _spaced(names, 7))


def cifar_fs(data: Path, rng: np.random.Generator) -> Iterator[Shot]:
    archive = Archive(data / "cifar-100-subset.zip")
    for kind in sorted(CIFAR_FS_TEST):
        yield from (archive.shot(kind, "", name) for name in _spaced(archive.folders[kind], 20))


def video_objects(data: Path, rng: np.random.Generator) -> Iterator[Shot]:
    archive = Archive(data / "davis-2016.zip")
    for thing, crops in archive.crops().items():
        kind = "car" if thing.startswith(("car", "drift")) else thing
        yield from (archive.shot(kind, thing, *crop) for crop in _spaced(crops, 7))


def everyday_crops(data: Path, rng: np.random.Generator) -> Iterator[Shot]:
    archive = Archive(data / "coco-train128.zip")
    for kind, crops in archive.crops().items():
        if len(one_a_scene := dict(crops)) >= 3:
            yield from (archive.shot(kind, "", *crop) for crop in _spaced([*one_a_scene.items()], 8))


def portraits(data: Path, rng: np.random.Generator) -> Iterator[Shot]:
    archive, sitters = Archive(data / "caltech-101-subset.zip"), defaultdict(list)
    for name in archive.folders["101_ObjectCategories/Faces"]:
        sitters[np.searchsorted(FIRST_FRAME_OF_SITTER, int(name[-8:-4]), "right")].append(name)
    for sitter, names in sitters.items():
        if len(names) >= 3:
            yield from (archive.shot("face", f"sitter{sitter}", name) for name in _spaced(names, 7))


def grey_portraits(data: Path, rng: np.random.Generator) -> Iterator[Shot]:
    for shot in portraits(data, rng):
        middle = ImageOps.crop(shot.image, (shot.image.width // 5, shot.image.height // 12))
        yield shot._replace(image=ImageOps.fit(middle, (92, 100)).convert("L").convert("RGB"))


def characters(data: Path, rng: np.random.Generator) -> Iterator[Shot]:
    archive = Archive(data / "omniglot-background.zip")
    for alphabet in _ALPHABETS:
        for folder in [folder for folder in archive.folders if f"/{alphabet}/" in folder][:10]:
            yield from (archive.shot(alphabet, folder[-11:], name) for name in archive.folders[folder][:6])


def logos(data: Path, rng: np.random.Generator) -> Iterator[Shot]:
    """Made-up brands: a word and an emblem, in changing colours, layouts and places."""
    folder, ground = importlib.resources.files("matplotlib") / "mpl-data/fonts/ttf", _grounds(data, rng)
    faces = ("DejaVuSans-Bold", "DejaVuSerif-BoldItalic", "STIXGeneralBol", "DejaVuSansMono-Bold", "cmb10")
    emblems = ImageFont.truetype(str(folder / "DejaVuSans.ttf"), 110)
    for emblem in rng.choice([*"☀☁☂☃☄★☎☕☘☠☢☮☯☸♛♞♠♣♥♦♫♻⚓⚔⚖⚙⚛⚜⚡✂✈✉✌✎✔✚✪✿❄❖"], 40, replace=False):
        word = "".join(
            rng.choice([*letters]) for letters in ("BDFKLMNPRSTVZ", "aeiou", "bdgklmnrstx", "aeiou", "lnrsx")
        )
        font = ImageFont.truetype(str(folder / f"{rng.choice(faces)}.ttf"), 58)
        brand = [tuple(rng.integers(*levels, 3).tolist()) for levels in ((0, 150), (130, 256))]
        for _ in range(7):
            ink, paper = (brand, brand[::-1], (brand[0], "white"), ("black", "white"))[
                rng.choice(4, p=[0.5, 0.2, 0.2, 0.1])
            ]
            stacked = rng.random() < 0.7
            sign = Image.new("RGBA", (240, 200) if stacked else (340, 140), paper)
            draw = ImageDraw.Draw(sign)
            draw.text((120, 70) if stacked else (65, 70), emblem, ink, emblems, "mm")
            draw.text((120, 160) if stacked else (230, 70), word, ink, font, "mm")
            sign = _warped(ImageOps.expand(sign, 30), rng, (-0.05, 0.12)).rotate(rng.uniform(-15, 15), expand=True)
            yield Shot("logo", f"{emblem}{word}", _pasted(sign, ground(), rng, 0.6))


def emblems(data: Path, rng: np.random.Generator) -> Iterator[Shot]:
    ground = _grounds(data, rng)
    for number in range(40):
        emblem = clutter.emblem(rng)
        for _ in range(6):
            turned = emblem.rotate(rng.uniform(-20, 20), Image.Resampling.BICUBIC, expand=True)
            yield Shot("emblem", f"emblem{number}", _pasted(turned, ground(), rng, 0.5))


def symbols(data: Path, rng: np.random.Generator) -> Iterator[Shot]:
    drawn = generated.generate(6)
    for label in drawn.classes[::3]:
        yield from (Shot("symbol", label, one.image().convert("RGB")) for one in drawn.only([label]).pictures)


def details(data: Path, rng: np.random.Generator) -> Iterator[Shot]:
    """Overlapping parts of one picture, as of a place or a page."""
    archive = Archive(data / "caltech-101-subset.zip")
    for name in _spaced(archive.folders["101_ObjectCategories/BACKGROUND_Google"], 60):
        whole = archive.shot(name[-8:-4], "picture", name)
        for corner in rng.uniform(0, 0.4, (4, 2)):
            box = np.r_[corner, corner + 0.6] * (whole.image.size * 2)
            yield whole._replace(image=_relit(_warped(whole.image.crop(tuple(box)), rng, (0, 0.12)), rng))


# By source. A source is left out of a fit with all its variants.
SHELVES = {
    "caltech": (categories, shrunk_categories, drawn_categories, reframed_photos),
    "coil": (turntable, belongings, on_white),
    "grocery": (groceries, catalogue),
    "cifar": (thumbnails, cifar_fs),
    "faces": (portraits, grey_portraits),
    "omniglot": (characters,),
    "logos": (logos,),
    "emblems": (emblems,),
    "symbols": (symbols,),
    "details": (details,),
    "davis": (video_objects,),
    "coco": (everyday_crops,),
}
