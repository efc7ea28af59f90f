from pathlib import Path

from zeropoint.api.check import check_file
from zeropoint.api.config_file import load_config
from zeropoint.api.models import options_for
from zeropoint.cli import options
from zeropoint.cli.output import print_json
from zeropoint.cli.reports.check import check_json, print_checked
from zeropoint.errors import InputError
from zeropoint.formats.load import load_file


@options.command("check")
@options.model
@options.config
@options.match
@options.keep_channels
@options.bandwidth
@options.model_edits
@options.as_json
def command(model: Path, config: str | None, match: str | None, as_json: bool) -> int:
    """Say whether MODEL runs, with what memory, and whether it is exact."""
    chosen = load_config(config or "base")
    planning = options_for(chosen, **options.planning())
    checked = check_file(load_file(model, options.edits()), chosen, match, planning)
    if as_json:
        print_json(bool(checked.programs), **check_json(model, checked))
    else:
        print_checked(model, checked)
    return 0 if checked.programs else InputError.exit_status
