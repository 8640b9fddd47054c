import pickle

from autostack.clock import Clock, Countdown


class SetClock(Clock):
    time = 0.0

    def now(self):
        return SetClock.time


def test_a_countdown_sent_to_another_machine_goes_on_from_the_seconds_that_were_left(monkeypatch):
    countdown = Countdown(SetClock(), moment=10.0, most=8.0)
    assert float(countdown) == 8
    monkeypatch.setattr(SetClock, "time", 7.0)
    sent = pickle.dumps(countdown)

    monkeypatch.setattr(SetClock, "time", 5000.0)  # the other machine's clock
    received = pickle.loads(sent)
    assert isinstance(received, Countdown)
    assert float(received) == 3
    monkeypatch.setattr(SetClock, "time", 5001.0)
    assert float(received) == 2
