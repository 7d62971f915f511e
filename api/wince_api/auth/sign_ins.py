"""Sign-in links. Each code is single-use, so a link left in a chat or a browser history grants no access."""

import secrets
from datetime import timedelta

import segno
from sqlalchemy import delete, or_, select
from sqlalchemy.orm import Session

from wince_api.auth.caller import Caller
from wince_api.auth.repository import create_person, hash_secret, issue_key
from wince_api.auth.roles import Role
from wince_api.auth.schemas import NewKey, SignInLink
from wince_api.common.errors import ApiError
from wince_api.database.engine import SessionFactory
from wince_api.database.tables import ApiKey, SignInCode, get_current_time

CODE_LIFETIME = timedelta(days=3)


class SignInService:
    """Links start with `public_url`, or with the method's `origin` if that is None."""

    def __init__(self, session_factory: SessionFactory, public_url: str | None) -> None:
        self._session_factory, self._public_url = session_factory, public_url

    def create_sign_in_link(self, caller: Caller, origin: str) -> SignInLink:
        """Create a link that signs another browser in as `caller`."""
        with self._session_factory.begin() as session:
            return self._create_link(session, caller.person_id, caller, origin)

    def create_invitation(
        self, farm_names: list[str], role: Role, name: str | None, origin: str, inviter: Caller | None = None
    ) -> SignInLink:
        """Create a person with `role` on `farm_names`, and their link. Revoking `inviter`'s key invalidates it."""
        with self._session_factory.begin() as session:
            return self._create_link(session, create_person(session, farm_names, role, name), inviter, origin)

    def redeem_code(self, code: str) -> NewKey:
        """Exchange `code` for a new API key. Raises `unauthenticated` if it is unknown, used or expired."""
        conditions = (
            SignInCode.sha256 == hash_secret(code),
            SignInCode.expires_at > get_current_time(),
            or_(SignInCode.key_id.is_(None), SignInCode.key_id.in_(select(ApiKey.id).filter_by(revoked_at=None))),
        )
        with self._session_factory.begin() as session:
            if person_id := session.scalar(delete(SignInCode).where(*conditions).returning(SignInCode.person_id)):
                return issue_key(session, person_id)
        raise ApiError("unauthenticated", "This link has been used or has expired. Request a new one.")

    def _create_link(self, session: Session, person_id: str, issuer: Caller | None, origin: str) -> SignInLink:
        code, expires_at = secrets.token_urlsafe(24), get_current_time() + CODE_LIFETIME
        session.execute(delete(SignInCode).where(SignInCode.expires_at < get_current_time()))
        key_id = issuer and issuer.key_id
        session.add(SignInCode(sha256=hash_secret(code), person_id=person_id, key_id=key_id, expires_at=expires_at))
        url = f"{self._public_url or origin}/#sign-in={code}"  # Browsers do not send the fragment, so no log has it.
        return SignInLink(url=url, qr=segno.make_qr(url).svg_data_uri(scale=6, light="white"), expires_at=expires_at)
