"""Types of action parameters. Their bounds also keep out NaN and infinity, which may arrive as text."""

from typing import Annotated

from msgspec import Meta

from haulway.vehicle.config import MAX_COORDINATE_M, MAX_ID_LENGTH

Text = Annotated[str, Meta(max_length=MAX_ID_LENGTH)]
Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)]
Link = Annotated[str, Meta(min_length=1, max_length=4000)]
Metres = Annotated[float, Meta(ge=-MAX_COORDINATE_M, le=MAX_COORDINATE_M)]
Radians = Annotated[float, Meta(ge=-3.1416, le=3.1416)]
Speed = Annotated[float, Meta(ge=0.001, le=100)]
