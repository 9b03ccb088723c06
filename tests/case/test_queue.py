from dataclasses import replace

import numpy as np

from napari_ultra.case.case import Case
from napari_ultra.case.queue import SUSPECTED_FOCUS, UNCERTAIN, review_queue
from tests.case.planted import bed, exclusion, section


def queue_of(planted):
    return [(q.tile, q.reason) for q in review_queue(Case((replace(planted, slide=object()),)))]


def foci(planted):
    return [tile for tile, reason in queue_of(planted) if reason == SUSPECTED_FOCUS]


def sparse():
    tc = np.full((8, 8), 0.01)
    tc[1, 1], tc[1, 2], tc[6, 5], tc[4, 7] = 0.1, 0.08, 0.3, 0.9
    return tc


def test_foci_come_first_one_for_each_cluster_and_only_in_the_bed():
    queue = queue_of(section(sparse(), bed(0, 0, 7, 8)))
    assert queue[:2] == [((6, 5), SUSPECTED_FOCUS), ((1, 1), SUSPECTED_FOCUS)]
    assert {reason for _, reason in queue[2:]} == {UNCERTAIN}
    assert len({tile for tile, _ in queue}) == len(queue)
    assert foci(section(sparse(), bed(0, 0, 7, 8), exclusion(5, 6, 6, 7))) == [(1, 1)]


def test_a_confirmed_cluster_is_settled_and_an_overruled_peak_gives_way():
    assert foci(section(sparse(), bed(0, 0, 7, 8), verdicts={(1, 1): "accepted"})) == [(6, 5)]
    assert foci(section(sparse(), bed(0, 0, 7, 8), verdicts={(1, 1): 0})) == [(6, 5), (1, 2)]


def test_a_cellular_bed_goes_by_doubt_times_area():
    planted = section([[0.5] * 4], bed(0, 0, 3.1, 1), verdicts={(0, 0): "excluded"})
    planted.score_map.tc_high[0] = 1, 0.6, 0.7, 0.9
    assert queue_of(planted) == [((0, 2), UNCERTAIN), ((0, 1), UNCERTAIN), ((0, 3), UNCERTAIN)]
