"""Signed links, for `<img>` and `<video>` elements, which cannot send an Authorization header."""

from collections.abc import Iterable
from typing import Any

from itsdangerous import BadData, URLSafeTimedSerializer

from wince_api.auth.caller import Caller
from wince_api.auth.service import ApiKeyService
from wince_api.common.errors import ApiError


class LinkSigner:
    """A link authenticates one path for `lifetime_s`, as the API key that requested it."""

    def __init__(self, api_keys: ApiKeyService, secret: str, lifetime_s: int) -> None:
        self._api_keys, self.lifetime_s = api_keys, lifetime_s
        self._serializer = URLSafeTimedSerializer(secret)

    def sign_path(self, caller: Caller, path: str) -> str:
        """Return `path` with a `link` query parameter that authenticates `caller`."""
        return f"{path}?link={self._serializer.dumps(caller.key_id, salt=path)}"

    def add_thumbnail_urls(self, caller: Caller, items: Iterable[Any], id_field: str = "assessment_id") -> None:
        """Set `thumbnail_url` on each of `items` that has an `effective_verdict`, for the assessment in `id_field`."""
        for item in items:
            if item.effective_verdict:
                item.thumbnail_url = self.sign_path(caller, f"/v1/assessments/{getattr(item, id_field)}/thumbnail.jpg")

    def authenticate_link(self, token: str, path: str) -> Caller:
        """Return the caller for whom `token` was signed. Raises `unauthenticated` unless it is valid for `path`."""
        try:
            return self._api_keys.authenticate_key_id(self._serializer.loads(token, self.lifetime_s, salt=path))
        except BadData as error:
            raise ApiError("unauthenticated", "link: expired or invalid for this path. Request a new one.") from error
