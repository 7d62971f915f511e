"""Store records and publish their events from the test's process, as another replica would. No model runs."""

from sqlalchemy import select

from wince_api.database.locks import lock_farm
from wince_api.database.tables import Alert, Animal, Assessment, Farm, get_current_time
from wince_api.jobs.queues import JobQueue
from wince_api.notifications.events import CaseEvents


def publish_alerts(server, farm, tags, **fields):
    """Store the farmer's positive assessment and its alert for each of `tags`, and return the assessments' ids."""
    person_id, events, assessment_ids = get_person_id(server, farm.farmer), CaseEvents(JobQueue(server.engine)), []
    defaults = {"person_id": person_id, "species": "cattle", "status": "done", "raises_alerts": True}
    defaults |= {"media_type": "image/jpeg", "media_sha256": "", "request_sha256": "", "captured_at_source": "client"}
    defaults |= {"verdict": "pain_signs", "effective_verdict": "pain_signs", "captured_at": get_current_time()}
    with server.sessions.begin() as session:
        lock_farm(session, farm_id := session.scalar(select(Farm.id).filter_by(name=farm.name)))
        for tag in tags:
            animal = Animal(farm_id=farm_id, tag=tag, tag_key=tag, species="cattle")
            assessment = Assessment(farm_id=farm_id, animal=animal, **defaults | fields)
            session.add(alert := Alert(farm_id=farm_id, assessment=assessment))
            session.flush()
            events.handle_result_ready(session, assessment)
            events.handle_alert_raised(session, alert)
            assessment_ids.append(assessment.id)
    return assessment_ids


def get_person_id(server, key):
    return server.get("/v1/me", key).json()["id"]
