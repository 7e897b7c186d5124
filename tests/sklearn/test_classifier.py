import numpy as np
import pytest
from helpers import factors
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from oneshot_jax.sklearn import OneShotClassifier


def test_it_passes_scikit_learns_own_checks():
    results = check_estimator(OneShotClassifier(), on_fail=None, on_skip=None)
    assert len(results) > 40
    assert [(one["check_name"], one["exception"]) for one in results if one["status"] == "failed"] == []


def test_it_works_in_a_pipeline_and_a_search():
    grid = {"oneshotclassifier__changes": [{}, {"model.freedom": 10}]}
    search = GridSearchCV(make_pipeline(StandardScaler(), OneShotClassifier()), grid, cv=2, error_score="raise")
    assert search.fit(*load_iris(return_X_y=True)).best_score_ > 0.93


@pytest.mark.filterwarnings("error")
def test_classes_are_learned_from_one_row_each_and_one_at_a_time():
    rng = np.random.default_rng(0)
    examples, labels = rng.normal(size=(24, 4)), np.array(list("xwvutsrqponmlkjihgfedcba"))
    queries, whole, stepwise = examples + 0.02 * rng.normal(size=(24, 4)), OneShotClassifier(), OneShotClassifier()
    for rows in (slice(1), slice(1, 2), slice(2, None)):
        stepwise.partial_fit(examples[rows], labels[rows])
    assert whole.fit(examples, labels).score(queries, labels) == 1
    np.testing.assert_allclose(stepwise.predict_proba(queries), whole.predict_proba(queries))


def test_with_a_fitted_model_it_scores_pictures_as_the_recognizer_does(fitted, taught, unseen):
    examples, queries = ([pictures[number] for pictures in unseen.values()] for number in (0, 1))
    labels = list(unseen)
    classifier = OneShotClassifier(fitted).fit(examples[:1], labels[:1]).partial_fit(examples[1:], labels[1:])
    np.testing.assert_allclose(classifier.decision_function(np.stack(queries)), factors(taught, queries), rtol=1e-5)
