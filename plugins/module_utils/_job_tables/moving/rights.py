"""The rights that a task needs on job tables."""

from __future__ import annotations

from collections.abc import Iterable

from ..._postgres.connection import Database
from ..._postgres.rights import missing_rights, require_rights
from ..tables import JobTable

NO_RECORDS = (
    "The role needs CREATE on the schema outage_recovery or on the database, or to write the tables job_* there."
)


def check_rights(
    database: Database, tables: Iterable[JobTable], right: str, lacks_record: bool, check_mode: bool
) -> list[str]:
    """Raises for a real run. A dry run gets the same words as warnings."""
    missing = []
    with database.transaction():
        for table in tables:
            layout = table.layout
            needs = [(right, table.name)]
            if right == "UPDATE":
                needs += [("INSERT", name) for name in layout.also_inserts]
            if layout.dependants and right == "INSERT":
                needs.append(("INSERT", layout.dependants.table))
            elif layout.dependants and layout.dependants.are_copies:
                needs.append(("DELETE", layout.dependants.table))
            if layout.archive and right != "INSERT":
                needs += [("DELETE", layout.archive.table), ("INSERT", table.name)]
            if right == "DELETE":
                needs.append(("UPDATE", table.name))  # To lock rows.
            table.enter(database)
            oids = {name: database.value("SELECT %(name)s::regclass::oid", {"name": name}) for dummy, name in needs}
            missing += missing_rights(
                database, [(needed, oids[name], f"{table.place.schema}.{name}") for needed, name in needs]
            )
        if lacks_record:
            missing.append("CREATE on the schema outage_recovery, or SELECT, INSERT, UPDATE and DELETE on its tables")
        return require_rights(database, missing, check_mode)
