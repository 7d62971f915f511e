"""A float array type that pydantic serialises without loss."""

import base64
from typing import Annotated, Literal

import numpy as np
from pydantic import Base64Bytes, BaseModel, PlainSerializer, PlainValidator

from wince.geometry import FloatArray


class _EncodedArray(BaseModel):
    dtype: Literal["<f4", "<f8"]
    shape: list[int]
    data: Base64Bytes


def _encode_array(array: FloatArray) -> dict[str, object]:
    return {"dtype": array.dtype.str, "shape": array.shape, "data": base64.b64encode(array.tobytes()).decode()}


def _decode_array(fields: object) -> FloatArray:
    encoded = _EncodedArray.model_validate(fields)
    return np.frombuffer(encoded.data, encoded.dtype).reshape(encoded.shape)


SerializableArray = Annotated[FloatArray, PlainValidator(_decode_array), PlainSerializer(_encode_array)]
