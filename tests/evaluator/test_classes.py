"""Error by class, and the verdict that names a class which adapting has made worse."""

from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from joining import answered, say
from stream_tta.evaluator.join import Join
from stream_tta.evaluator.results import summarise
from stream_tta.evaluator.totals import Totals
from stream_tta.reporting.page.summary import headline
from stream_tta.reporting.tables import results_report
from stream_tta.transport.records import Label

WORKER = {"classes": ["sound", "[b]cracked"]}


def played(rows, join=None, sensor="cam", start=0):
    """Each row has a truth, the adapted answer and the frozen one."""
    join = join or Join(10_000)
    for number, (truth, label, frozen) in enumerate(rows, start):
        say(join, answered(number, sensor, label=label, frozen_label=frozen), sensor)
        say(join, Label(id=str(number), truth=truth), sensor)
    return join


def figures(rows):
    return [tuple(one[key] for key in ("name", "frames", "error", "frozen_error")) for one in rows]


def test_a_gain_that_hides_a_loss_of_rare_items_names_their_class():
    rare = [(1, 0, 1)] * 20 + [(1, 1, 1)] * 20
    results = summarise([played([(0, 0, 1)] * 100 + [(0, 0, 0)] * 300 + rare).totals], WORKER)
    wanted = [("sound", 400, 0, 25), ("[b]cracked", 40, 50, 0)]
    assert figures(results["classes"]) == figures(results["sensors"][0]["classes"]) == wanted
    harm = "clearly worse on '[b]cracked' (50.0% error, frozen 0.0%)"
    verdict = headline(results, [])
    assert verdict["verdict"].startswith("Adaptation is helping")
    assert (harm in verdict["verdict"], verdict["tone"]) == (True, "unknown")
    with (console := Console(width=200)).capture() as shown:
        console.print(results_report(results))
    assert (harm in shown.get(), "Error by class" in shown.get()) == (True, True)


def test_a_loss_that_chance_explains_names_no_class():
    results = summarise([played([(0, 0, 1)] * 100 + [(1, 0, 1)] * 3).totals], WORKER)
    assert headline(results, [])["tone"] == "good"


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=2, max_size=30), st.integers(0, 3))
def test_the_classes_add_up_through_a_correction_and_a_retirement(rows, truth):
    join = played(rows, played(rows, sensor="gone"))
    say(join, Label(id="0", truth=truth, late=True))
    corrected = [(truth, *rows[0][1:]), *rows[1:]]
    join.totals.retire("gone")
    ours = summarise([Totals.model_validate_json(join.totals.pack())], WORKER)
    assert ours["classes"] == summarise([played(rows + corrected).totals], WORKER)["classes"]
    assert ours["sensors"][0]["classes"] == summarise([played(corrected).totals], WORKER)["classes"]


def test_a_frame_that_an_earlier_release_counted_is_taken_from_no_class():
    (join := played([(0, 0, 1)] * 5)).totals.classes.clear()
    played([(0, 0, 1)] * 2, join, start=5)
    say(join, Label(id="1", truth=1, late=True))
    assert figures(summarise([join.totals], WORKER)["classes"]) == [("sound", 2, 0, 100)]
