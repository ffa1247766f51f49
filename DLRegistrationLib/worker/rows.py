"""One row of a batch, in whichever process is given it."""

import threading
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..results.folder import earlier_record

_ONE_AT_A_TIME = threading.Lock()  # a registration takes all of its process's cores, or its GPU


def is_up_to_date(folder: Path, batch_key: str) -> bool:
    record = earlier_record(folder)
    return record.get("batch_key") == batch_key and all((folder / name).exists() for name in record["contents"])


def run_row(
    kind: str, scans: tuple[str, ...], options: dict[str, Any], folder: str, batch_key: str, saving: dict[str, Any]
) -> str:
    """Why it has no result, or nothing. It never raises, since a scheduler would log the paths."""
    from ..api import pairs

    with _ONE_AT_A_TIME:
        try:
            # A worker can die between saving a row and saying so.
            if not is_up_to_date(Path(folder), batch_key):
                result = getattr(pairs, f"register_{kind}")(*scans, **options)
                result.save(folder, **saving, more={"batch_key": batch_key})
        except InputError as error:
            return str(error)
        except MemoryError:
            return "There is not enough memory for these scans."
        except Exception as error:
            return f"This is a fault in DLRegistration. {type(error).__name__}: {error}"
    return ""
