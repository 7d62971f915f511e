"""Latency of a vet's queries over five farms, as the history grows and as the herds and the other farms grow."""

import os
from datetime import timedelta

import psutil
from sqlalchemy import insert, select

import inputs
from interfaces import start_server, upload_file
from timing import print_row, time_interleaved
from wince_api.clinical.tracker import PLACEHOLDER_REFRESH_AT, CaseTracker
from wince_api.database.tables import Animal, Assessment, Case, Farm, generate_id, get_current_time
from wince_api.jobs.queues import JobQueue
from wince_api.notifications.events import CaseEvents

ROUND_COUNT, INSERT_BATCH_SIZE = 21, 10_000
POSITIVE_INTERVAL = 97  # One record in this many has signs of pain.
HISTORY_ANIMAL_COUNT, HISTORY_RECORDS_PER_DAY = 50, 200
HERD_SIZE, WEEKLY_RECORD_COUNT = 500, 6  # at 1x, over the vet's farms; each animal is filmed once a week
OTHER_FARM_COUNT, OTHER_HERD_SIZE = 11, 500  # at 1x


def benchmark_sqlite():
    _measure_history_growth("SQLite", uses_services=False)


def benchmark_postgresql():
    _measure_history_growth("PostgreSQL", uses_services=True)


def benchmark_sqlite_herds():
    _measure_herd_growth("SQLite", uses_services=False)


def benchmark_postgresql_herds():
    _measure_herd_growth("PostgreSQL", uses_services=True)


def _measure_history_growth(database, uses_services):
    with start_server(uses_services) as (server, http, _):
        practice = _Practice(server, http)
        herd = practice.add_animals(practice.farm_ids, HISTORY_ANIMAL_COUNT)

        def measure_with_records(indices):
            practice.add_records(herd, indices, HISTORY_RECORDS_PER_DAY)
            return practice.time_queries(herd[0])

        small, large = measure_with_records(range(10_000)), measure_with_records(range(10_000, 1_000_000))
        _print_growth(f"at 1,000,000 records against 10,000, on {database}", small, large)


def _measure_herd_growth(database, uses_services):
    with start_server(uses_services) as (server, http, _):
        practice = _Practice(server, http)

        def measure_with_herds(factor):
            other_farms = [{"id": generate_id(), "name": generate_id()} for _ in range(factor * OTHER_FARM_COUNT)]
            practice.insert_rows(Farm, other_farms)
            practice.add_animals([farm["id"] for farm in other_farms], len(other_farms) * OTHER_HERD_SIZE)
            herd = practice.add_animals(practice.farm_ids, factor * HERD_SIZE)
            practice.add_records(herd, range(len(herd) * WEEKLY_RECORD_COUNT), len(herd) / 7)
            return practice.time_queries(herd[0])

        small, large = measure_with_herds(1), measure_with_herds(9)  # The second call adds to the first.
        _print_growth(f"at 10x the animals, records and other farms, on {database}", small, large)


def _print_growth(condition, small_times, large_times):
    for query, (wall_s, cpu_s) in large_times.items():
        small_wall_s, small_cpu_s = small_times[query]
        print_row(
            f"{query} {condition}",
            f"{wall_s * 1000:.0f} ms, {wall_s / small_wall_s:.2f}x; "
            f"gateway CPU {small_cpu_s * 1000:.0f} to {cpu_s * 1000:.0f} ms",
        )


class _Practice:
    """A vet's five farms, whose rows are inserted directly."""

    def __init__(self, server, http):
        self._server, self._http, self._animal_count = server, http, 0
        statement = select(Assessment).filter_by(id=upload_file(http, inputs.list_photos()[0]))
        with server.engine.connect() as connection:
            self._template = dict(connection.execute(statement).one()._mapping)
        self._template["result"]["face"] = None  # Else the largest database would be 3 GB.
        http.headers["Authorization"] = f"Bearer {server.create_key(*'ABCDE', role='vet')}"
        self.farm_ids = [farm["id"] for farm in http.get("/v1/farms").json()["items"]]

    def insert_rows(self, table, rows):
        with self._server.engine.begin() as connection:
            connection.execute(insert(table), rows)

    def add_animals(self, farm_ids, count):
        indices = range(self._animal_count, self._animal_count + count)
        animals = [
            {"id": generate_id(), "farm_id": farm_ids[index % len(farm_ids)], "tag": str(index), "tag_key": str(index)}
            for index in indices
        ]
        self.insert_rows(Animal, animals)
        self._animal_count += count
        return animals

    def add_records(self, herd, indices, records_per_day):
        """Insert a record for each of `indices`, going back from now, and derive the cases as a migration does."""
        now, placeholders = get_current_time(), {}

        def build_record(index):
            animal, timestamp = herd[index % len(herd)], now - timedelta(days=index / records_per_day)
            verdict = "no_pain_signs" if index % POSITIVE_INTERVAL else "pain_signs"
            subject = {"farm_id": animal["farm_id"], "animal_id": animal["id"]}
            record = self._template | subject | {"id": generate_id(), "verdict": verdict, "effective_verdict": verdict}
            record |= {"score": 0.1 if index % 10 else 0.25, "captured_at": timestamp, "created_at": timestamp}
            record["model_signs_at"] = timestamp if verdict == "pain_signs" else None
            if verdict == "pain_signs":
                placeholders[animal["id"]] = subject | {"assessment_id": record["id"], "opened_at": timestamp}
            return record

        for start in range(0, len(indices), INSERT_BATCH_SIZE):
            self.insert_rows(Assessment, list(map(build_record, indices[start : start + INSERT_BATCH_SIZE])))
        defaults = dict.fromkeys(["has_signs", "has_unanswered_signs", "has_unanswered_concern", "is_backlog"], False)
        defaults |= {"state": "open", "refresh_at": PLACEHOLDER_REFRESH_AT}
        self.insert_rows(Case, [defaults | fields for fields in placeholders.values()])
        CaseTracker(self._server.sessions, CaseEvents(JobQueue(self._server.engine))).refresh_due_cases()
        if self._server.engine.dialect.name == "postgresql":
            with self._server.engine.begin() as connection:
                connection.exec_driver_sql("ANALYZE")  # as its autovacuum would have
        os.sync()

    def time_queries(self, animal):
        """Map each query's name to its median latency and its mean CPU time in the gateway, in seconds."""
        paths = {
            "a page of all five farms": "/v1/assessments",
            "a page of one farm": "/v1/assessments?farm=A",
            "a page of one animal": f"/v1/assessments?animal={animal['tag']}",
            "a page of pain signs": "/v1/assessments?verdict=pain_signs",
            "a page of deleted ones": "/v1/assessments?deleted=true",
            "a trend": f"/v1/animals/{animal['id']}/trend",
            "a page of animals": "/v1/animals",
            "a page of active cases": "/v1/cases?active=true&limit=20",
            "the attention list": "/v1/attention",
            "a herd report": "/v1/farms/A/report",
        }
        return {name: self._time_query(path) for name, path in paths.items()}

    def _time_query(self, path):
        def send_request():
            self._http.get(path).raise_for_status()

        send_request()  # Compiles the statements.
        gateway = psutil.Process(self._server.process.pid)
        start_cpu_s = sum(gateway.cpu_times()[:2])
        [wall_s] = time_interleaved(ROUND_COUNT, send_request)
        return wall_s, (sum(gateway.cpu_times()[:2]) - start_cpu_s) / ROUND_COUNT
