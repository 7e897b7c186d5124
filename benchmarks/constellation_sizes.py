"""Learning and scoring as the constellation grows."""

from measuring import median_seconds, peak_megabytes, real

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
