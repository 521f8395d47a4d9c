import pytest

from haulway.flow.ceiling import ceiling
from haulway.flow.network import Network
from haulway.site.campus import Campus
from haulway.site.load import load_site

UP, DOWN = ("B1_L1_01", "B1_L5_04"), ("B1_L5_01", "B1_L1_04")
TRANSFERS_S, RIDE_S, PICK_AND_DROP_S = 20, 4 + 4 * 5, 20


@pytest.mark.parametrize(
    ("hoists", "trips", "seconds_each"),
    [
        (1, [UP], TRANSFERS_S + 2 * RIDE_S),
        (1, [UP, DOWN], TRANSFERS_S + RIDE_S + PICK_AND_DROP_S),
        (2, [UP], (TRANSFERS_S + 2 * RIDE_S) / 2),
    ],
)
def test_a_hoist_rides_back_empty_or_waits_for_its_landing_to_be_refilled(
    tmp_path, hoists, trips, seconds_each
):
    limit = ceiling(load_site(Campus(buildings=1, hoists=hoists, vehicles=12).write(tmp_path)), trips * 5)
    assert limit.pallets_per_hour == pytest.approx(3600 / seconds_each)
    assert limit.bottleneck.startswith("hoist-1-")


def test_on_one_floor_the_vehicles_set_the_ceiling(tmp_path):
    site, trip = (
        load_site(Campus(buildings=1, floors=1, vehicles=3).write(tmp_path)),
        ("B1_L1_01", "B1_L1_05"),
    )
    assert ceiling(site, [trip]) == (
        pytest.approx(3 * 3600 / Network(site).hop_s("agv-1", *trip)),
        "agv-1 on L1",
    )
