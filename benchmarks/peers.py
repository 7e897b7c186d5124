"""Hot kernels beside their peers, in one run on one machine."""

import os
import shutil
import subprocess
import tempfile
import warnings

import jax
import jax.numpy as jnp
import numpy as np
from measuring import median_seconds, once, real

from oneshot_jax.fitting.extraction import extract
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.kernels import kernel

_PRAZNIK = """
x <- matrix(as.integer(readBin(commandArgs(TRUE)[1], "raw", 1e7)), 1000) == 1
x <- as.data.frame(x); y <- factor(rep(0:1, each = 500))
seconds <- system.time(found <- praznik::CMIM(x, y, 2000, threads = 1))[["elapsed"]]
cat(seconds, found$selection - 1)
"""


def limits():
    square, stream = jnp.ones((768, 768)), jnp.ones(40_000, jnp.uint32)
    multiply = kernel(jnp.matmul)
    add = kernel(lambda x: jax.lax.fori_loop(0, 2000, lambda _, total: total + x, x + 1))
    print(
        "float32 matrix product: "
        f"{2 * 768**3 / median_seconds(lambda: np.asarray(multiply(square, square))) / 1e9:.0f} GFLOP/s"
    )
    print(
        "adding arrays in the L2 cache: "
        f"{2000 * 2 * stream.nbytes / median_seconds(lambda: np.asarray(add(stream))) / 1e9:.0f} GB/s read"
    )


def cmim():
    from oneshot_zoo.common import cmim
    from oneshot_zoo.common.bit_matrices import as_words, repack

    config, data = real("chopping-coil100")
    rng = np.random.default_rng(1)
    sides = [data.only(half).pictures for half in rng.permutation(data.classes)[:50].reshape(2, 25)]
    pictures = [side[row] for side in sides for row in rng.permutation(len(side))[:500]]
    bits = extract(config.features, config.features.fit(data, 0), pictures)

    @kernel
    def select(words):
        return cmim.select(
            *(cmim.Side(repack(side)[:, :10_000], 500) for side in (words[:500], words[500:])), 2000
        )[0]

    words = as_words(bits.packed)
    ours = median_seconds(lambda: np.asarray(select(words)), 15)
    print(f"2,000 of 10,000 features, 1,000 COIL pictures: {1e3 * ours:.1f} ms")
    if not (rscript := shutil.which(os.environ.get("RSCRIPT", "Rscript"))):
        return print("praznik was not run: put Rscript on the PATH, or name it in RSCRIPT")
    with tempfile.NamedTemporaryFile() as file:
        bits.unpack().T.tofile(file.name)
        seconds, *picks = map(float, subprocess.check_output([rscript, "-e", _PRAZNIK, file.name]).split())
    shared = len(set(picks) & set(np.asarray(select(words)).tolist()))
    print(f"praznik: {seconds:.2f} s, so {seconds / ours:.0f} times as long; {shared} of the picks are the same")


def detector():
    from skimage.filters.rank import entropy
    from skimage.morphology import disk

    from oneshot_zoo.features.salient.kadir_brady import detect
    from oneshot_zoo.features.salient.regions import SalientRegions

    features, pictures = SalientRegions(), real("constellation")[1].pictures[::250][:8]
    prepared = [features.prepare(picture) for picture in pictures]
    radii = range(features.smallest - 1, features.largest + 2)
    greys = [one.canvas[: one.size[1], : one.size[0]] >> 4 for one in prepared]
    theirs = once(lambda: [entropy(grey, disk(radius)) for grey in greys for radius in radii]) / len(greys)
    print(f"scikit-image's entropy alone, at every pixel, radii {radii[0]} to {radii[-1]}: {1e3 * theirs:.0f} ms")

    @kernel
    def regions(batch):
        return jax.lax.map(
            lambda one: detect(one.runs, one.size, features.layout, features.regions, 1.0, False), batch
        )

    jobs = {"the detector, at every second pixel": regions, "with descriptors too": features.extractor(None)}
    for name, job in jobs.items():
        ours = median_seconds(lambda job=job: trees.to_host(job(trees.stack(prepared)))) / len(prepared)
        print(f"{name}: {1e3 * ours:.1f} ms a picture, {theirs / ours:.0f} times as fast")


def mixture():
    from sklearn.mixture import BayesianGaussianMixture

    from oneshot_jax.distributions.dirichlet import Dirichlet
    from oneshot_jax.distributions.normal_wishart import NormalWishart
    from oneshot_jax.inference.mixture import Mixture, fit_mixture

    rng, iterations = np.random.default_rng(0), 30
    points = rng.normal(size=(20_000, 10)) + rng.normal(size=(8, 10))[rng.integers(8, size=20_000)]
    prior = Mixture(Dirichlet(np.ones(8)), NormalWishart.around(np.zeros((8, 10)), np.eye(10), 1.0, 10.0))
    start = prior._replace(components=prior.components._replace(mean=points[:8]))
    ours = median_seconds(lambda: fit_mixture(prior, start, points, tolerance=0.0, max_iterations=iterations))
    peer = BayesianGaussianMixture(n_components=8, weight_concentration_prior_type="dirichlet_distribution", tol=0)
    peer.set_params(max_iter=iterations, warm_start=True)
    warnings.simplefilter("ignore")
    theirs = median_seconds(lambda: peer.fit(points), 3)
    print(f"a VBEM iteration on 20,000 x 10 points, 8 components: {1e3 * ours / iterations:.1f} ms")
    print(f"scikit-learn: {1e3 * theirs / iterations:.1f} ms, so {theirs / ours:.1f} times as long")
    try:
        from gmmx import EMFitter, GaussianMixtureModelJax
    except ImportError:
        return print("gmmx was not run: it is not installed")
    model = GaussianMixtureModelJax.from_squeezed(points[:8], np.tile(np.eye(10), (8, 1, 1)), np.full(8, 1 / 8))
    fit = jax.jit(lambda x, start: EMFitter(max_iter=iterations, tol=0).fit(x, start).log_likelihood)
    theirs = median_seconds(lambda: np.asarray(fit(points, model)), 3)
    print(f"gmmx's plain EM, in float32: {1e3 * theirs / iterations:.1f} ms, so {theirs / ours:.1f} times as long")
