from harp_tools.io import progress


def test_a_meter_is_silent_at_first_and_then_gives_the_time_left(monkeypatch):
    clock, said = [0], []
    monkeypatch.setattr(progress, "monotonic", lambda: clock[0])
    meter = progress.Meter(said.append, "Rows", 1100, done=100)  # resumed work sets no pace
    for clock[0] in range(1, 11):
        meter.advance(100)
    assert said == ["Rows: 500 of 1,100, 0:00:06 left", "Rows: 900 of 1,100, 0:00:02 left"]
