"""Conversion between pydantic models and the protobuf messages that have the same fields."""

from collections.abc import Mapping
from typing import Any, TypeVar

from google.protobuf.json_format import ParseDict
from google.protobuf.message import Message
from google.protobuf.struct_pb2 import ListValue
from pydantic import BaseModel

MessageT = TypeVar("MessageT", bound=Message)
ModelT = TypeVar("ModelT", bound=BaseModel)


def convert_to_message(model: BaseModel, message_type: type[MessageT]) -> MessageT:
    return ParseDict(model.model_dump(mode="json"), message_type())


def convert_to_model(message: Message, model_type: type[ModelT]) -> ModelT:
    return model_type.model_validate(_convert_to_builtin(message))


def get_set_fields(message: Message) -> dict[str, Any]:
    """Return the fields of `message` that the sender set, by name."""
    return {field.name: value for field, value in message.ListFields()}


def _convert_to_builtin(value: Any) -> Any:
    """Convert a protobuf value to built-in types. Unlike `MessageToDict`, map an unset field to None."""
    match value:
        case str() | int() | float():
            return value
        case Mapping():
            return {key: _convert_to_builtin(item) for key, item in value.items()}
        case Message() if not isinstance(value, ListValue):
            unset = {
                field.name for field in value.DESCRIPTOR.fields if field.has_presence and not value.HasField(field.name)
            }
            return {
                field.name: None if field.name in unset else _convert_to_builtin(getattr(value, field.name))
                for field in value.DESCRIPTOR.fields
            }
        case _:
            return [_convert_to_builtin(item) for item in value]
