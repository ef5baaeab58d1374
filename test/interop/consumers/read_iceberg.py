"""Print an Iceberg table in the order of its topic, once it holds a certain row.

Takes the folder of the catalog, the table and that row's sys_id.
"""

import json
import sys
import time
from datetime import date
from datetime import time as time_of_day
from decimal import Decimal

from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.exceptions import NoSuchTableError
from pyiceberg.table import Table


def await_row(catalog: SqlCatalog, name: str, sys_id: str) -> Table:
    """Return the table as of a commit that has the row."""
    while True:
        try:
            table = catalog.load_table(name)
            if table.scan(f"sys_id = '{sys_id}'", ("sys_id",)).to_arrow().num_rows:
                return table
        except NoSuchTableError:
            pass
        time.sleep(1)


def printable(value: object) -> str:
    """Convert what JSON has no type for."""
    if isinstance(value, date | time_of_day):
        return value.isoformat()
    if isinstance(value, Decimal):
        return f"{value:f}"
    raise TypeError(f"cannot print {value!r}")


def main() -> None:
    """Print one line for each row, with the columns' types."""
    folder, name, sys_id = sys.argv[1:]
    catalog = SqlCatalog("lake", uri=f"sqlite:///{folder}/catalog.db?timeout=60")
    table = await_row(catalog, name, sys_id)
    types = {field.name: str(field.field_type) for field in table.schema().fields}
    rows = table.scan().to_arrow().to_pylist()
    rows.sort(
        key=lambda row: row["_cdc"]["offset"] if "_cdc" in row else row["_offset"]
    )
    for row in rows:
        line = {"key": row["sys_id"], "value": row, "types": types}
        print(json.dumps(line, default=printable))


if __name__ == "__main__":
    main()
