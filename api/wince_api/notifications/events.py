"""Decides who is told of each event. An event's inbox items and deliveries are stored in its own transaction."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, delete, select
from sqlalchemy.orm import Session

from wince_api.auth.roles import Permission, list_roles_with
from wince_api.database.tables import Alert, Assessment, Case, InboxItem, Membership, Review, Webhook
from wince_api.jobs.queues import JobQueue
from wince_api.notifications.deliveries.scheduler import DeliveryScheduler
from wince_api.notifications.inbox.schemas import ItemKind
from wince_api.notifications.inbox.writer import add_item


class CaseEvents:
    """Each method requires that the transaction of `session` holds `lock_farm` and has flushed the given rows."""

    def __init__(self, job_queue: JobQueue) -> None:
        self._scheduler = DeliveryScheduler(job_queue)

    def handle_alert_raised(self, session: Session, alert: Alert) -> None:
        """Send `alert` to each member and webhook that lacks it. This is idempotent."""
        items = {item.person_id: item for item in session.scalars(select(InboxItem).filter_by(alert_id=alert.id))}
        for member in _list_members(session, alert.farm_id):
            if (item := items.get(member.person_id)) is None:
                self._notify_members(session, [member], "alert", assessment_id=alert.assessment_id, alert_id=alert.id)
            elif item.summary_id is None:
                self._scheduler.schedule_item(session, item, member)
        self._scheduler.schedule_webhooks(session, alert)

    def handle_alert_repeated(self, session: Session, alert: Alert) -> None:
        """Send the open `alert` to new subscribers, and to those whose delivery failed."""
        self.handle_alert_raised(session, alert)

    def handle_result_ready(self, session: Session, assessment: Assessment) -> None:
        """Tell the uploader, replacing any earlier result's item. Files that raise no alerts are a batch's backlog."""
        if assessment.raises_alerts:
            session.execute(delete(InboxItem).filter_by(assessment_id=assessment.id, kind="result"))
            members = _list_members(session, assessment.farm_id, Membership.person_id == assessment.person_id)
            self._notify_members(session, members, "result", assessment_id=assessment.id)

    def handle_concern_raised(self, session: Session, assessment: Assessment, person_id: str) -> None:
        """Tell every member except the author, `person_id`, replacing the items of any earlier wording."""
        session.execute(delete(InboxItem).filter_by(assessment_id=assessment.id, kind="concern"))
        members = _list_members(session, assessment.farm_id, Membership.person_id != person_id)
        self._notify_members(session, members, "concern", assessment_id=assessment.id)

    def handle_review_added(self, session: Session, review: Review, assessment: Assessment) -> None:
        members = _list_reply_recipients(session, review, assessment)
        self._notify_members(session, members, "reply", assessment_id=assessment.id, review_id=review.id)

    def handle_review_retracted(self, session: Session, review: Review, assessment: Assessment, person_id: str) -> None:
        """Tell the recipients and the author of `review`, except `person_id`, who retracted it."""
        author = _list_members(session, assessment.farm_id, Membership.person_id == review.person_id)
        members = [*_list_reply_recipients(session, review, assessment), *author]
        members = [member for member in members if member.person_id != person_id]
        self._notify_members(session, members, "retraction", assessment_id=assessment.id, review_id=review.id)

    def handle_recheck_due(self, session: Session, case: Case) -> None:
        """Tell every member, replacing the items of any earlier recheck of `case`."""
        session.execute(delete(InboxItem).filter_by(case_id=case.id))
        members = _list_members(session, case.farm_id)
        self._notify_members(session, members, "recheck_due", assessment_id=case.assessment_id, case_id=case.id)

    def handle_webhook_suspended(self, session: Session, webhook: Webhook) -> None:
        """Tell the members who can resume `webhook`."""
        members = _list_members(session, webhook.farm_id, Membership.role.in_(list_roles_with(Permission.SHARE)))
        self._notify_members(session, members, "webhook_suspended", webhook_id=webhook.id)

    def _notify_members(self, session: Session, members: Sequence[Membership], kind: ItemKind, **ids: str) -> None:
        for member in members:
            item = add_item(session, InboxItem(person_id=member.person_id, farm_id=member.farm_id, kind=kind, **ids))
            self._scheduler.schedule_item(session, item, member)


def _list_members(session: Session, farm_id: str, *conditions: ColumnElement[bool]) -> Sequence[Membership]:
    return session.scalars(select(Membership).filter_by(farm_id=farm_id).where(*conditions)).all()


def _list_reply_recipients(session: Session, review: Review, assessment: Assessment) -> list[Membership]:
    """Return every member except the author. A vet's reply reaches another vet only if that one is the uploader."""
    members = _list_members(session, assessment.farm_id)
    vet_ids = {member.person_id for member in members if member.role in list_roles_with(Permission.REVIEW)}
    other_vet_ids = vet_ids - {assessment.person_id} if review.person_id in vet_ids else set()
    return [member for member in members if member.person_id not in {review.person_id, *other_vet_ids}]
