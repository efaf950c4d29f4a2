import random

from cyclotron_actors.actors.lane import LEARNING, LIVE, REPLAY, Lane


def test_leases_never_exceed_the_capacity():
    generator, lane, limits = random.Random(0), Lane(0), dict.fromkeys("abcde", 0)
    for _ in range(2000):
        owner = generator.choice("abcde")
        wanted = generator.choice([0, 1, 5, 50])
        using = min(limits[owner], wanted)
        limits[owner] = lane.lease(owner, generator.choice([LIVE, REPLAY]), wanted, using, 8, 0)
        assert sum(limits.values()) <= 8


def test_a_busy_holder_gives_up_a_slot_to_a_newcomer():
    lane = Lane(0)
    assert lane.lease("replay", REPLAY, 8, 0, 8, 0) == 8
    assert lane.lease("live", LIVE, 1, 0, 8, 0) == 0
    assert lane.lease("replay", REPLAY, 8, 8, 8, 0) == 7
    lane.lease("replay", REPLAY, 8, 7, 8, 0)
    assert lane.lease("live", LIVE, 1, 0, 8, 0) == 1


def test_a_silent_holder_loses_its_slots():
    lane = Lane(0)
    lane.lease("dead", REPLAY, 8, 0, 8, 0)
    assert lane.lease("alive", REPLAY, 8, 0, 8, 60) == 8


def test_the_rate_holds_equals_share_it_and_learning_waits():
    lane, priorities = Lane(0), {"a": REPLAY, "b": REPLAY, "learning": LEARNING}
    taken = dict.fromkeys(priorities, 0)
    for tick in range(1000):
        for owner, priority in priorities.items():
            lane.lease(owner, priority, 4, 0, 64, tick / 100)
            taken[owner] += lane.take(owner, 4, 20, tick / 100)
    assert 195 <= sum(taken.values()) <= 203
    assert abs(taken["a"] - taken["b"]) <= 2
    assert taken["learning"] == 0
