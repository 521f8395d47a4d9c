"""One message of each kind with every field that Haulway sends."""

from haulway.vda5050 import factsheet as f
from haulway.vda5050 import model as m


def order():
    pick = m.Action("pick", "a1", m.BlockingType.HARD, [m.ActionParameter("loadType", "EPAL")], "Pick")
    curve = m.Trajectory(
        [m.ControlPoint(0, 0), m.ControlPoint(2, 0), m.ControlPoint(2, 2)], [0, 0, 0, 1, 1, 1], 2
    )
    return m.Order(
        "o1",
        0,
        [
            m.Node("a", 0, True, [], m.NodePosition(0, 0, "L1", 0.5, 0.25, 0.1)),
            m.Node("b", 2, True, [pick], m.NodePosition(2, 2, "L1")),
            m.Node("c", 4, False, [], m.NodePosition(2, 4, "L1")),
        ],
        [
            m.Edge("ab", 1, True, [], "a", "b", max_speed=1.5, orientation=0.0, trajectory=curve),
            m.Edge("bc", 3, False, [], "b", "c", max_rotation_speed=0.5),
        ],
    )


def instant_actions():
    return m.InstantActions([m.Action("initPosition", "i1", m.BlockingType.NONE)])


def state(**changes):
    fields = {
        "order_id": "o1",
        "order_update_id": 3,
        "last_node_id": "a",
        "last_node_sequence_id": 0,
        "node_states": [m.NodeState(f"n{i}", 2 * i, i < 3) for i in range(1, 6)],
        "edge_states": [m.EdgeState(f"e{i}", 2 * i - 1, i < 3) for i in range(1, 6)],
        "action_states": [m.ActionState("a1", m.ActionStatus.WAITING, "pick")],
        "instant_action_states": [m.ActionState("i1", m.ActionStatus.FAILED, "cancelOrder", "no order")],
        "driving": True,
        "operating_mode": m.OperatingMode.AUTOMATIC,
        "battery": m.Battery(81.5, False),
        "errors": [
            m.Error(
                m.ErrorType.NO_ORDER_TO_CANCEL, m.ErrorLevel.WARNING, "x", [m.Reference("actionId", "i1")]
            )
        ],
        "safety_state": m.SafetyState(m.EStop.NONE, False),
        "position": m.Position(1.25, 2.5, 0.5, "L1", True),
        "velocity": m.Velocity(1.0, 0.0, 0.0),
        "loads": [],
        "paused": False,
    }
    return m.State(**fields | changes)


def visualization():
    return m.Visualization(m.Position(1, 2, 0.5, "L1", True), m.Velocity(1.0, 0.0, 0.0))


def connection():
    return m.Connection(m.ConnectionState.CONNECTION_BROKEN)


def factsheet():
    return f.Factsheet(
        f.TypeSpecification("S", "DIFF", "CARRIER", 1000, ["NATURAL"], ["AUTONOMOUS"]),
        f.PhysicalParameters(0, 1.5, 0.5, 0.5, 0.4, 0.9, 1.2, 0.3),
        f.ProtocolLimits(f.StringLimits(msg_len=4096), {"order.nodes": 8}, f.Timing(0.1)),
        f.ProtocolFeatures(
            [f.OptionalParameter("order.edges.trajectory", "SUPPORTED")],
            [f.ActionSpecification("pick", ["NODE"], pause_allowed=True, cancel_allowed=False)],
        ),
        {},
        f.LoadSpecification(load_sets=[f.LoadSet("pallet", "EPAL", 1000)]),
    )


ALL = [order, instant_actions, state, visualization, connection, factsheet]
