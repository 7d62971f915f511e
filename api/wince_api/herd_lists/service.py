"""Imports a farm's herd list."""

from wince.tabular.reader import ReadOptions, read_table
from wince_api.auth.caller import Caller
from wince_api.database.engine import SessionFactory
from wince_api.database.locks import lock_farm
from wince_api.herd_lists.entries import HERD_LIST_SCHEMA, parse_entries
from wince_api.herd_lists.merge import HerdMerger
from wince_api.herd_lists.schemas import ImportSummary, SkippedRow
from wince_api.quotas.service import QuotaService
from wince_api.registry.service import ModelRegistry

ROW_OVERHEAD_BYTES = 1000  # A row and its index entries are written twice: to the WAL and to the database.


class HerdListService:
    def __init__(self, session_factory: SessionFactory, quotas: QuotaService, registry: ModelRegistry) -> None:
        self._session_factory, self._quotas, self._registry = session_factory, quotas, registry

    def import_herd_list(self, caller: Caller, farm: str, content: bytes, options: ReadOptions) -> ImportSummary:
        """Create or update the animals in the table `content`, atomically. An empty cell leaves its field unchanged."""
        farm_id, table = caller.get_farm(farm).id, read_table(content, HERD_LIST_SCHEMA, options)
        entries, cell_warnings = parse_entries(table, options.date_order, self._registry.list_species())
        size_bytes = sum(ROW_OVERHEAD_BYTES + 2 * len("".join(row.cells.values())) for row in table.rows)
        with self._quotas.claim_record_space(size_bytes), self._session_factory.begin() as session:
            lock_farm(session, farm_id)
            merger = HerdMerger(session, farm_id, session.scalars(caller.select_animals(farm_id, deleted=None)))
            merger.merge_entries(entries)
        return ImportSummary(
            created=merger.created_count,
            updated=merger.updated_count,
            columns=table.headings,
            ignored_columns=table.other_headings,
            skipped_rows=[SkippedRow(line=line_number, text=text) for line_number, text in table.skipped_rows],
            warnings=cell_warnings + merger.warnings,
        )
