"""Constructs the services that REST, gRPC and the jobs share."""

from wince.bundles.bundle import Bundle
from wince_api.animals.service import AnimalService
from wince_api.animals.trends import TrendService
from wince_api.assessments.corrections import CorrectionService
from wince_api.assessments.intake import IntakeService
from wince_api.assessments.notifier import CompletionNotifier
from wince_api.assessments.service import AssessmentService
from wince_api.assessments.tasks import AssessmentTasks
from wince_api.auth.links import LinkSigner
from wince_api.auth.service import ApiKeyService
from wince_api.auth.sign_ins import SignInService
from wince_api.cases.attention import AttentionService
from wince_api.cases.service import CaseService
from wince_api.clinical.tracker import CaseTracker
from wince_api.common.shutdown import ShutdownDeadline
from wince_api.evidence.service import EvidenceService
from wince_api.exports.history_csv import HistoryCsvService
from wince_api.exports.service import ExportService
from wince_api.farms.service import FarmService
from wince_api.herd_lists.service import HerdListService
from wince_api.inference.handlers import Handlers
from wince_api.inference.service import InferenceService
from wince_api.jobs.queues import JobQueue
from wince_api.monitoring.metrics import Metrics
from wince_api.monitoring.service import ReadinessService
from wince_api.notifications.channels.push import PushSender
from wince_api.notifications.deliveries.dispatcher import MessageDispatcher
from wince_api.notifications.events import CaseEvents
from wince_api.notifications.inbox.service import InboxService
from wince_api.notifications.inbox.watcher import InboxWatcher
from wince_api.notifications.service import AlertService
from wince_api.notifications.subscriptions import SubscriptionService
from wince_api.notifications.tasks import DeliveryTasks
from wince_api.notifications.webhook_service import WebhookService
from wince_api.quotas.rate_limiter import RateLimiter
from wince_api.quotas.service import QuotaService
from wince_api.ratings.service import RatingService
from wince_api.redaction.service import RedactionService
from wince_api.registry.service import ModelRegistry
from wince_api.reports.service import ReportService
from wince_api.rescores.service import RescoreService
from wince_api.retention.deletion import DeletionService
from wince_api.reviews.service import ReviewService
from wince_api.settings import Settings
from wince_api.storage.installation import Storage
from wince_api.uploads.service import UploadService


class Services:
    """Holds one instance of each service. An endpoint gets one by its type, through `inject_service`."""

    def __init__(self, settings: Settings, storage: Storage, handlers: Handlers, shipped_bundles: list[Bundle]) -> None:
        session_factory, store, job_queue = storage.session_factory, storage.store, JobQueue(storage.engine)
        self.settings = settings
        self.shutdown_deadline = ShutdownDeadline(settings.drain_seconds)
        self.metrics = Metrics(session_factory)
        self.readiness = ReadinessService(
            {"database": storage.check_database, "store": storage.check_store, "disk": storage.check_disk}
            | handlers.readiness_checks
        )

        self.api_keys = ApiKeyService(session_factory)
        self.link_signer = LinkSigner(self.api_keys, storage.installation.link_secret, settings.link_seconds)
        self.sign_ins = SignInService(session_factory, settings.public_url)
        self.rate_limiter = RateLimiter(settings.requests_per_minute)
        self.quotas = QuotaService(storage, settings)

        self.case_events = CaseEvents(job_queue)
        self.inbox_watcher = InboxWatcher(session_factory)
        self.inbox = InboxService(session_factory, self.inbox_watcher, self.shutdown_deadline)
        self.subscriptions = SubscriptionService(session_factory, settings)
        self.webhooks = WebhookService(session_factory, self.case_events, settings)
        self.push_sender = PushSender(storage.installation.link_secret, settings.allow_private_webhooks)
        dispatcher = MessageDispatcher(session_factory, self.push_sender, settings)
        self.delivery_tasks = DeliveryTasks(session_factory, job_queue, dispatcher, self.webhooks)
        self.farms = FarmService(session_factory, self.webhooks)

        self.alerts = AlertService(session_factory)
        self.case_tracker = tracker = CaseTracker(session_factory, self.case_events)
        self.registry = ModelRegistry(session_factory, store, shipped_bundles)
        self.inference = InferenceService(handlers.live_handler, self.registry)

        self.notifier = CompletionNotifier(session_factory)
        self.intake = IntakeService(session_factory, store, job_queue, self.registry, self.quotas, tracker)
        self.uploads = UploadService(session_factory, store, self.intake, self.quotas)
        self.assessments = AssessmentService(session_factory, self.notifier, self.shutdown_deadline)
        self.assessment_tasks = AssessmentTasks(
            session_factory, store, self.registry, tracker, self.notifier, self.metrics, handlers.isolated_handler
        )
        redaction = RedactionService(store)
        self.evidence = EvidenceService(session_factory, store, job_queue, self.inference, self.link_signer, redaction)
        self.rescores = RescoreService(session_factory, store, job_queue, self.registry)
        self.deletion = DeletionService(session_factory, store, tracker)
        self.corrections = CorrectionService(session_factory, store, job_queue, self.registry, tracker)

        self.animals = AnimalService(session_factory, self.registry)
        self.herd_lists = HerdListService(session_factory, self.quotas, self.registry)
        self.trends = TrendService(session_factory)
        self.reviews = ReviewService(session_factory, tracker, self.case_events)
        self.cases = CaseService(session_factory, self.reviews)
        self.attention = AttentionService(session_factory)
        self.reports = ReportService(session_factory)
        self.ratings = RatingService(session_factory, self.link_signer, redaction, settings.data_dir)
        self.exports = ExportService(session_factory, storage.installation.id)
        self.history_csv = HistoryCsvService(self.assessments, self.reviews)
