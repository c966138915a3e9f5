import pytest

from stream_tta import paper
from stream_tta.corruptions import BENCHMARK
from stream_tta.methods.choice import find_method
from stream_tta.models.robustbench import MODELS

PAPERS_RUN = {
    "official_data": "cifar10-c",
    "architecture": "robustbench:cifar10/Standard",
    "scenario": "continual",
    "method": "dplot",
    "mode": "batch",
    "window": None,
    "sensors": 1,
    "flip": True,
    "update_interval": 0.0,
    "learning_rate_scale": 1.0,
    "per_segment": 10_000,
    "batch_size": 200,
}


def departure(bundle, architecture=PAPERS_RUN["architecture"], made=(), **changes):
    official = {"as_published": True, "official_source": "cifar10", "rechecks": 0}
    official |= {"warmup_samples": 50_000}
    preparation = bundle.manifest.preparation | official | dict(made)
    update = {"architecture": architecture, "preparation": preparation}
    return paper.departure(PAPERS_RUN | changes, bundle.manifest.model_copy(update=update))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"official_data": None}, "not an official archive"),
        ({"official_data": "cifar100-c"}, "not one of the paper's"),
        ({"architecture": "cifar-resnet20"}, "not one of the paper's"),
        ({"made": {"as_published": False}}, "weights or preprocessing"),
        ({"per_segment": 2000}, "per_segment is 2000, not 10000"),
        ({"batch_size": 64}, "batch_size"),
        ({"mode": "live"}, "mode"),
        ({"flip": False}, "flip"),
        ({"made": {"official_source": None}}, "training set"),
        ({"made": {"rechecks": 4}}, "rechecks"),
        ({"method": "rmt", "made": {"warmup_samples": 0}}, "warmup_samples"),
        ({"method": "eata", "window": 8}, "window"),
    ],
)
def test_a_run_is_the_papers_only_in_every_respect(bundle, changes, cause):
    assert departure(bundle) is None
    assert departure(bundle, method="tent", made={"official_source": None}) is None
    assert cause in departure(bundle, **changes)


def test_the_papers_rows_are_found_by_our_names():
    assert paper.figures_for(PAPERS_RUN)["mean"] == 13.7
    assert list(paper.figures_for(PAPERS_RUN)) == [*BENCHMARK, "mean"]
    assert paper.figures_for(PAPERS_RUN | {"method": "roid"}) == {}
    assert paper.figures_for(PAPERS_RUN | {"scenario": "mixed"}) == {}
    assert list(paper.figures_for(PAPERS_RUN | {"scenario": "gradual", "window": 8})) == [
        "as captioned"
    ]
    assert {row[1] for row in paper.published_rows()} == set(MODELS)
    assert all(
        find_method(method).name == method for method in {row[3] for row in paper.published_rows()}
    )
