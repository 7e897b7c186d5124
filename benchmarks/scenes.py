"""`scenes` beside OWL-ViT, and with less to go on: taskset -c 0 python benchmarks/scenes.py SETS [PYTHON]

SETS is the folder that scene_sets.py wrote. PYTHON has torch and transformers, if this one has not.
"""

import dataclasses
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.special import expit

import oneshot_jax as oneshot
from oneshot_jax.cli.output import print_table
from oneshot_jax.config.protocol import Split
from oneshot_jax.data.boxes import overlaps
from oneshot_jax.evaluation import metrics
from oneshot_jax.evaluation.episodes import EpisodeRunner
from oneshot_jax.evaluation.localisation import BOXES, PRESENCE, Found, Localisation
from oneshot_jax.model.optional import Instances
from oneshot_jax.runtime import trees
from oneshot_jax.training import open_data

ROUNDS = {"coco": 3, "davis": 2, "objects": 2, "emblems": 2}
SUPPRESSED_AT, MOST_BOXES = 0.3, 30  # The first is the default of transformers' image-guided detection.
TIMED_PICTURES = 12
RUNNER = EpisodeRunner()


def owlvit_outputs(picture):
    return dict(np.load(f"{picture.name}.owlvit.npz"))


def owlvit_query(example):
    """Of the boxes that overlap the example's most, the embedding that is least like the picture's mean."""
    outputs = owlvit_outputs(example)
    shared = overlaps(np.array([example.box]), outputs["boxes"])[0]
    near = outputs["embeddings"][shared >= 0.8 * shared.max()]
    query = near[(near @ outputs["embeddings"].mean(0)).argmin()]
    return query / np.linalg.norm(query)


def owlvit_instances(picture, things, queries):
    outputs, kept = owlvit_outputs(picture), []
    cosines = queries @ outputs["embeddings"].T / np.linalg.norm(outputs["embeddings"], axis=1)
    logits = (cosines.astype(float) + outputs["shift"].T) * outputs["scale"].T
    boxes = (outputs["boxes"] / (picture.size * 2)).clip(0, 1)
    with np.errstate(invalid="ignore"):
        clashes = overlaps(boxes, boxes) > SUPPRESSED_AT
    for _ in range(MOST_BOXES):
        best = logits.argmax(1)
        kept.append(Instances(things, boxes[best], expit(logits.max(1)), None))
        logits[clashes[best]] = -np.inf
    return trees.concatenate(kept)


def owlvit(protocol, episode):
    things = np.flatnonzero([len(examples) for examples in episode.examples])
    queries = np.stack([owlvit_query(episode.examples[thing][0]) for thing in things])
    return Found.of([owlvit_instances(picture, things, queries) for picture in protocol.scenes(episode).pictures])


def interval(each_set):
    """The mean over sets of the mean over labels, with labels resampled."""
    rng = np.random.default_rng(0)
    resampled = np.mean([rng.choice(own, (4000, len(own))).mean(1) for own in each_set], 0)
    low, high = np.quantile(resampled, [0.025, 0.975])
    return f"{np.mean([own.mean() for own in each_set]):.3f} ({low:.2f} to {high:.2f})"


def row(name, method, outcomes, own):
    boxes = trees.concatenate([one[BOXES] for one in outcomes])
    leads = [one[BOXES].wrong - ours[BOXES].wrong for one, ours in zip(outcomes, own, strict=True)]
    return {
        "set": name,
        "labels": str(len(boxes.wrong)),
        "method": method,
        "AP": interval([1 - one[BOXES].wrong for one in outcomes]),
        "lead of scenes": interval(leads) * (method != "scenes"),
        "presence error": interval([one[PRESENCE].wrong for one in outcomes]),
        "ECE": f"{metrics.calibration_error(boxes.probability, boxes.happened):.3f}",
    }


def seconds_a_picture(model, pictures, turn):
    """Each turn's pictures are a pixel narrower, so that none is in the cache."""
    nonce = time.time_ns() % 256
    fresh = [Image.open(picture.name).convert("RGB") for picture in pictures]
    fresh = [image.crop((turn, 0, *image.size)) for image in fresh]
    for image in fresh:
        image.putpixel((0, 0), (nonce, 0, 0))
    start = time.process_time()
    model.find(fresh)
    return (time.process_time() - start) / len(fresh)


def times(model, dataset):
    example, pictures = dataset.pictures[0], list({one.name: one for one in dataset.pictures}.values())
    pictures, one = pictures[:TIMED_PICTURES], model.learn("0", example)
    many = dataclasses.replace(one, lessons=dict.fromkeys(map(str, range(100)), one.lessons["0"]))
    seconds_a_picture(one, pictures[:1], 0)
    print(f"CPU seconds a picture with 1 thing: {seconds_a_picture(one, pictures, 1):.2f}")
    print(f"With 100 things: {seconds_a_picture(many, pictures, 2):.2f}")
    print(f"OWL-ViT: {np.mean([owlvit_outputs(picture)['seconds'] for picture in pictures]):.2f}")


def run_owlvit(python, dataset):
    paths = sorted({picture.name for picture in dataset.pictures})
    subprocess.run([python, Path(__file__).with_name("owlvit_peer.py"), *paths], check=True)


def judged(model, protocol, episodes, meaning="auto"):
    """The outcomes of a model, or of OWL-ViT if `model` is None."""
    found = [
        RUNNER.found(model.scorer, protocol, one, (), meaning) if model else owlvit(protocol, one)
        for one in episodes
    ]
    return protocol.judge(episodes, found, True, False)


def episodes_of(protocol, dataset):
    return protocol.episodes(Split(dataset.only([]), dataset, 0))


def without_boxes(model, name, dataset):
    """AP when taught from whole pictures, on the labels that have enough of them."""
    cells = {"set": name}
    for shots in (1, 3):
        protocol = Localisation(rounds=2, shots=shots)
        boxed = episodes_of(protocol, dataset)
        whole = [one._replace(examples=[[p.whole() for p in own] for own in one.examples]) for one in boxed]
        for title, episodes in (("boxed", boxed), ("whole", whole)):
            cells[f"{shots} {title}"] = interval([1 - judged(model, protocol, episodes)[BOXES].wrong])
    return cells


def harder_views(model, sets, objects, python):
    """Taught from the pasted objects' boxes."""
    protocol = Localisation(least_size=0.05)
    for table in sorted((sets / "views").glob("*.csv")):
        run_owlvit(python, dataset := open_data(model.config, table))
        episodes = [
            protocol.episode(dataset, {label: objects.at(rows[[turn]]) for label, rows in objects.rows.items()})
            for turn in range(2)
        ]
        ours, theirs = (interval([1 - judged(own, protocol, episodes)[BOXES].wrong]) for own in (model, None))
        yield {"view": table.stem, "scenes": ours, "OWL-ViT": theirs}


def main(sets, python=sys.executable):
    sets, model, outcomes = Path(sets), oneshot.load("scenes"), {}
    shapeless = oneshot.fit("scenes", sets / "fit/all.csv", changes={"model.shape": False})
    datasets = {name: open_data(model.config, sets / f"test/{name}.csv") for name in ROUNDS}
    for name, dataset in datasets.items():
        run_owlvit(python, dataset)
        together, alone = (Localisation(rounds=ROUNDS[name], together=together) for together in (True, False))
        meaning = "kind" if name == "coco" else "object"
        ways = {
            "scenes": (model, together, "auto"),
            "without shape": (shapeless, together, "auto"),
            "each alone": (model, alone, "auto"),
            "each alone, meaning stated": (model, alone, meaning),
            "OWL-ViT": (None, together, "auto"),
        }
        outcomes[name] = {
            way: judged(own, protocol, episodes_of(protocol, dataset), stated)
            for way, (own, protocol, stated) in ways.items()
        }
    print_table(
        [
            row(name, method, *([outcomes[one][own] for one in chosen] for own in (method, "scenes")))
            for name, chosen in [*((name, [name]) for name in ROUNDS), ("all", list(ROUNDS))]
            for method in outcomes["coco"]
        ]
    )
    print_table(list(harder_views(model, sets, datasets["objects"], python)))
    print_table([without_boxes(model, name, dataset) for name, dataset in datasets.items()])
    times(model, datasets["emblems"])


if __name__ == "__main__":
    main(*sys.argv[1:])
