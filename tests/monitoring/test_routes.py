from playwright.sync_api import expect

from routes import check, listens, scrape

expect.set_options(timeout=60_000)


def test_a_spare_evaluator_is_ready_and_reports_no_partition(line, free_port):
    ports = free_port(), free_port()
    for port in ports:
        line.start("evaluator", metrics_port=port)
    line.wait(lambda: all(listens(p) and check(p, "readyz")[0] == 200 for p in ports), 60)
    held = [s for port in ports for s in scrape(port) if s.name.endswith("predictions_total")]
    assert len(held) == 1
