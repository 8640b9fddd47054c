from autostack.search.delivery.queues import line_up, loads_of


def test_the_longest_job_gets_a_worker_to_itself():
    assert loads_of({"a": 2, "b": 7, "c": 3}, workers=2) == {"a": 5, "b": 7, "c": 5}


def test_a_job_that_cannot_be_cut_goes_first_and_each_leaves_time_for_the_next():
    granted = {"booster": 14, "other booster": 12, "third booster": 6, "network": 1}
    least = {"booster": 5, "other booster": 4, "third booster": 3, "network": 4}
    assert list(line_up(granted, least, workers=2).items()) == [
        ("network", 4),
        ("booster", 3),
        ("other booster", 0),
        ("third booster", 0),
    ]
