from autostack.search.delivery.queues import line_up, loads_of


def test_the_longest_job_gets_a_worker_to_itself():
    assert loads_of({"a": 2, "b": 7, "c": 3}, workers=2) == {"a": 5, "b": 7, "c": 5}


def test_a_job_that_cannot_be_cut_goes_first_and_each_leaves_time_for_the_next():
    granted = {"long": 12, "short": 6, "network": 1}
    least = {"long": 5, "short": 3, "network": 4}
    assert [*line_up(granted, least, 1).items()] == [("network", 8), ("long", 3), ("short", 0)]


def test_jobs_that_cannot_be_cut_do_not_delay_one_that_needs_a_whole_worker():
    granted = {"long": 50, "short": 30, "forest": 9, "svm": 9}
    least = {"long": 43, "short": 14, "forest": 10, "svm": 10}
    assert list(line_up(granted, least, workers=2)) == ["long", "forest", "svm", "short"]
