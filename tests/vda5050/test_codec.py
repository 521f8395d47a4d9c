import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from haulway.errors import InputError
from haulway.vda5050 import model as m
from haulway.vda5050.codec import MAX_MESSAGE_BYTES, TOPICS, Codec, MessageError
from haulway.vda5050.factsheet import Factsheet
from haulway.vda5050.versions import VERSIONS
from tests.vda5050 import samples

each_version = pytest.mark.parametrize("version", VERSIONS)
each_kind = pytest.mark.parametrize("sample", samples.ALL)


def codec(version="2.1.0", **options):
    return Codec(version, "acme", "v1", wall_s=lambda: 86_400.1239, **options)


def sent(message, version="2.1.0", **options):
    return json.loads(codec(version, **options).encode(message))


def received(kind, body, version="2.1.0"):
    return codec(version).decode(kind, json.dumps(body).encode())


def closed(schema):
    """The schemas allow any extra key, so a misspelt optional field would pass them as they are."""
    if isinstance(schema, list):
        return [closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    extra = {"additionalProperties": False} if "properties" in schema else {}
    return {key: closed(value) for key, value in schema.items()} | extra


@each_version
@each_kind
def test_what_is_sent_is_valid_and_has_only_keys_that_the_official_schema_knows(
    outside_data, version, sample
):
    message = sample()
    (path,) = (outside_data / "data/vda5050" / version).glob(f"{TOPICS[type(message)]}.*")
    text = path.read_text(encoding="utf-8")
    if version == "2.0.0":  # where the schema contradicts the standard's text
        text = text.replace("actionName", "actionType").replace("allowedDeviationXy", "allowedDeviationXY")
    if version == "3.0.0":
        text = text.replace("maxRotationSpeed", "maximumRotationSpeed")
    jsonschema.Draft202012Validator(closed(json.loads(text))).validate(sent(message, version))


@each_version
@each_kind
def test_a_message_survives_the_round_trip(version, sample):
    message = sample()
    first = codec(version).encode(message)
    decoded = codec(version).decode(type(message), first)
    assert isinstance(decoded, type(message))
    assert codec(version).encode(decoded) == first


def test_topics_and_header_follow_the_version():
    old, new = codec("2.0.0"), codec("3.0.0")
    assert old.topics[m.Topic.STATE] == "uagv/v2/acme/v1/state"
    assert new.topics[m.Topic.INSTANT_ACTIONS] == "vda5050/v3/acme/v1/instantActions"
    assert codec(interface="plant").topics[m.Topic.ORDER] == "plant/v2/acme/v1/order"
    assert sent(samples.state(), "2.0.0")["timestamp"] == "1970-01-02T00:00:00.12Z"
    assert sent(samples.state(), "3.0.0")["timestamp"] == "1970-01-02T00:00:00.123Z"
    ids = [
        json.loads(old.encode(each()))["headerId"] for each in (samples.state, samples.order, samples.state)
    ]
    assert ids == [0, 0, 1]


def test_newer_words_become_the_nearest_older_ones():
    errors = [
        m.Error(m.ErrorType.UNSUPPORTED_PARAMETER, m.ErrorLevel.CRITICAL),
        m.Error(m.ErrorType.NODE_UNREACHABLE, m.ErrorLevel.CRITICAL),
    ]
    state = samples.state(operating_mode=m.OperatingMode.INTERVENED, errors=errors)
    old, new = sent(state), sent(state, "3.0.0")
    assert (old["operatingMode"], new["operatingMode"]) == ("MANUAL", "INTERVENED")
    assert [list(error.values()) for error in old["errors"]] == [
        ["orderError", "WARNING"],
        ["nodeUnreachable", "FATAL"],
    ]
    assert new["errors"][0] == {"errorType": "UNSUPPORTED_PARAMETER", "errorLevel": "CRITICAL"}
    assert [action["actionId"] for action in old["actionStates"]] == ["a1", "i1"]
    assert [action["actionId"] for action in new["instantActionStates"]] == ["i1"]
    assert sent(samples.instant_actions(), "3.0.0")["actions"][0]["actionType"] == "initializePosition"


def test_the_misnamed_keys_of_the_2_0_schemas_are_understood():
    order = json.loads(json.dumps(sent(samples.order())).replace("DeviationXY", "DeviationXy"))
    assert received(m.Order, order).nodes[0].node_position.allowed_deviation_xy == 0.25
    instant = sent(samples.instant_actions())
    instant["instantActions"] = [{"actionName": "startPause", "actionId": "p", "blockingType": "NONE"}]
    del instant["actions"]
    assert received(m.InstantActions, instant).actions[0].action_type == "startPause"
    del instant["instantActions"]
    with pytest.raises(MessageError, match="missing required field `actions`"):
        received(m.InstantActions, instant)


def test_a_paused_action_is_understood_although_the_2_1_schema_lacks_it():
    body = sent(samples.state())
    body["actionStates"][0]["actionStatus"] = "PAUSED"
    assert received(m.State, body).action_states[0].action_status is m.ActionStatus.PAUSED


def test_a_dialect_changes_what_is_sent():
    instant = sent(samples.instant_actions(), dialect="vda-5050-lib")
    assert instant["version"] == "2.0.0"
    assert instant["instantActions"] == instant["actions"]
    assert (
        sent(samples.order(), dialect="vda-5050-lib")["nodes"][0]["nodePosition"]["allowedDeviationXy"]
        == 0.25
    )


def test_a_factsheet_may_be_nearly_empty():
    header = {"version": "2.0.0", "manufacturer": "acme", "serialNumber": "v1"}
    assert received(Factsheet, header).protocol_limits is None


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda order: order["edges"].pop(), "one node more"),
        (lambda order: order["edges"][1].update(released=True), "base does not end on a node"),
        (lambda order: order["nodes"][0].update(released=False), "first node is not released"),
        (lambda order: order["nodes"][1].update(sequenceId=6), "do not count on"),
        (lambda order: order["edges"][0].update(endNodeId="c"), "does not join"),
        (lambda order: order["nodes"][0]["nodePosition"].update(x="1"), r"nodePosition\.x"),
        (lambda order: order["nodes"][1]["actions"][0].pop("actionType"), "actionType"),
        (lambda order: order.update(serialNumber="v2"), "unlike the topic"),
        (lambda order: order.update(version="3.0.0"), "is not 2.x"),
        (lambda order: order.pop("headerId"), "headerId"),
    ],
)
def test_a_faulty_order_is_refused_with_its_cause_and_ids(spoil, cause):
    order = sent(samples.order())
    spoil(order)
    with pytest.raises(MessageError, match=cause) as refusal:
        received(m.Order, order)
    assert (refusal.value.order_id, refusal.value.order_update_id) == ("o1", 0)


@pytest.mark.parametrize(
    "payload", [b"", b"null", b'{"x":' + b"[" * 100_000, b'{"orderId":"\xff"}', b'{"x":NaN}']
)
def test_garbage_is_refused(payload):
    with pytest.raises(MessageError):
        codec().decode(m.Order, payload)


def test_an_oversized_message_is_refused_unread():
    with pytest.raises(MessageError, match="over the limit") as refusal:
        codec().decode(m.State, b" " * (MAX_MESSAGE_BYTES + 1))
    assert refusal.value.too_large


@each_version
@given(data=st.data())
def test_a_damaged_message_is_read_or_refused_and_nothing_else(version, data):
    message = data.draw(st.sampled_from(samples.ALL))()
    payload = bytearray(codec(version).encode(message))
    start = data.draw(st.integers(0, len(payload) - 1))
    payload[start : start + data.draw(st.integers(0, 9))] = data.draw(st.binary(max_size=4))
    try:
        assert isinstance(codec(version).decode(type(message), bytes(payload)), type(message))
    except MessageError as refusal:
        assert str(refusal)


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        (("1.1.0", "acme", "v1"), {}, "2.0.0, 2.1.0, 3.0.0"),
        (("2.1.0", "acme", "v/1"), {}, "MQTT topic"),
        (("2.1.0", "acme", "v1"), {"dialect": "other"}, "vda-5050-lib"),
    ],
)
def test_a_bad_setting_names_what_would_work(arguments, options, cause):
    with pytest.raises(InputError, match=cause):
        Codec(*arguments, **options)
