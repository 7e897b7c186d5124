"""The constellation as it grows, and beyond the paper's four categories."""

import numpy as np
from measuring import data_folder, median_seconds, peak_megabytes, real

import oneshot_jax as oneshot
from oneshot_jax.evaluation.metrics import calibration_error
from oneshot_jax.fitting.fitter import Fitter


def sizes():
    config, data = real("compare-caltech")
    own = data.only(["Motorbikes"]).pictures
    for parts, regions in ((4, 20), (4, 60), (7, 100)):
        sized = config.with_changes(
            {"inference.restarts": 8, "model.parts": parts, "features.regions": regions, "features.smallest": 6}
        )
        scorer = Fitter(data.only(["ant", "bass"]), 0).train(sized.features, sized.model)
        examples, queries = scorer.codes(own[:5]), scorer.codes(own[5:69])
        posterior = scorer.learn(examples)
        learning = median_seconds(lambda s=scorer, e=examples: s.learn(e), 1)
        scoring = median_seconds(lambda s=scorer, p=posterior, q=queries: s.raw(p, q), 1)
        print(
            f"{parts} parts of {regions} regions, 8 annealed runs: learns 5 pictures in {learning:.2f} s, "
            f"scores {64 / scoring:.0f} a second, peak {peak_megabytes():.0f} MB"
        )


def other_categories(folds=4):
    """Each of Caltech's other categories, from a fit that knew neither it nor the rest of its fold."""
    config, data = real("constellation")
    others = data.without(data.matching(*config.protocol.categories)).classes
    changes = {"protocol.repeats": 5, "protocol.mistaught_repeats": 1, "sweep.protocol.shots": [1, 5]}
    tested = [others[fold::folds] for fold in range(folds)]
    results = [
        oneshot.evaluate(config, data_folder(), changes=changes | {"protocol.categories": t}) for t in tested
    ]
    for shots in (1, 5):
        for name in (None, "HOG nearest neighbour", "taught the wrong category"):
            rows = [
                result.find(name, category, shots=shots)[0]
                for result, categories in zip(results, tested, strict=True)
                for category in categories
            ]
            errors = 100 * np.array([row.error for row in rows])
            claims = np.hstack([(one.probability, one.happened) for row in rows for one in row.outcomes])
            print(
                f"{name or 'constellation'}, {shots} example(s): {errors.mean():.1f}% "
                f"± {1.96 * errors.std(ddof=1) / len(rows) ** 0.5:.1f}, ECE {calibration_error(*claims):.3f}"
            )
