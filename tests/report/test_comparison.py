"""Where a further step stops paying, on figures made up to have one answer."""

import pytest

from haulway.apps.vary import table
from haulway.sim.report.comparison import Trial, compare, row_of
from haulway.sim.report.figures import Bottleneck, Figures
from haulway.sim.settings import Setting

HOIST = Bottleneck("lift", "hoist", "")


def trial(seed, rate, lead_s):
    if rate is None:
        return Trial(seed=seed, failure="it stalled")
    fixed = {"ceiling_per_hour": 200, "ceiling_set_by": "hoist", "bottleneck": HOIST}
    return Trial(
        seed=seed, figures=Figures(pallets_per_hour=rate, mean_lead_s=lead_s, p95_lead_s=lead_s, **fixed)
    )


def compared(name, rates, leads_s=None):
    """A list of rates, one a seed, for each of the values from 1 up."""
    rows = [
        row_of(
            {name: at + 1},
            [trial(seed, rate, leads_s[at] if leads_s else 600) for seed, rate in enumerate(its)],
        )
        for at, its in enumerate(rates)
    ]
    return compare(Setting(name, tuple(range(1, len(rates) + 1))), rows)


@pytest.mark.parametrize(
    ("name", "rates", "enough"),
    [
        ("vehicles", [[50], [90], [100], [101], [99]], 3),
        ("vehicles", [[50], [90], [90], [120], [120]], 4),  # a flat step is not yet the end
        ("vehicles", [[50], [90], [120]], None),
        ("vehicles", [[100], [90], [80]], 1),
        ("vehicles", [[100, 100, 100], [125, 85, 105]], 1),  # luck
        ("vehicles", [[80, 100, 120], [84, 105, 126]], None),  # the same gain with every seed
        ("floor_s", [[100], [100], [80], [60]], 2),
    ],
)
def test_enough_is_the_first_value_that_no_later_one_beats(name, rates, enough):
    assert compared(name, rates).curves[0].enough == enough


def test_where_releases_set_the_throughput_lead_times_decide():
    curve = compared("vehicles", [[60]] * 4, [900, 500, 400, 395]).curves[0]
    assert curve.sentence == (
        "One more vehicle stops paying at vehicles = 3, with 60 pallets an hour; there the bottleneck is hoist."
    )


def test_a_value_with_a_failed_run_has_no_figures_and_is_never_advised():
    found = compared("vehicles", [[50, 50], [200, None], [90, 90], [90, 90]])
    assert found.curves[0].enough == 3
    assert list(table(found))[2].split() == ["2", *"-----", "failed"]
    assert [(values, run.seed) for values, run in found.failures] == [(["vehicles=2"], 1)]
