from typing import Any

from resample_cli.backends.choice import usable_cores
from resample_cli.backends.cuda.probe import list_gpus
from resample_cli.cli import terminal
from resample_cli.cli.common import Json
from resample_cli.core.errors import ResampleError

EXAMPLES = ("resample devices", "resample devices --json | jq -r .device")


def command(as_json: Json = False) -> None:
    """List what --device can name, or say why no GPU can be used."""
    cores = usable_cores()
    _show({"device": "cpu", "threads": cores}, f"{cores} threads", as_json)
    try:
        gpus = list_gpus()
    except ResampleError as error:
        terminal.note(f"No GPU can be used: {error}")
        return
    for gpu in gpus:
        record = {
            "device": f"cuda:{gpu.index}",
            "name": gpu.name,
            "memory_bytes": gpu.total_bytes,
            "free_bytes": gpu.free_bytes,
        }
        free, total = map(terminal.bytes_text, (gpu.free_bytes, gpu.total_bytes))
        _show(record, f"{gpu.name}, {free} of {total} free", as_json)


def _show(record: dict[str, Any], text: str, as_json: bool) -> None:
    if as_json:
        terminal.emit_json(record)
    else:
        terminal.emit(f"{record['device']:<8}{text}")
