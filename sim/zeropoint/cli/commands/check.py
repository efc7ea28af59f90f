from pathlib import Path

from zeropoint.api.check import check_model
from zeropoint.api.config_file import load_config
from zeropoint.api.models import options_for
from zeropoint.cli import options
from zeropoint.cli.display import print_table
from zeropoint.cli.output import count, print_json
from zeropoint.cli.reports.check import check_json, print_program
from zeropoint.errors import InputError
from zeropoint.formats.load import until_flags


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
    checked = check_model(model, chosen, match, options.edits(), planning)
    if as_json:
        print_json(bool(checked.programs), **check_json(model, checked))
    else:
        for program in checked.programs:
            print_program(program)
        if checked.unsupported:
            print(
                f"{model}: {count(len(checked.unsupported), 'operator')} cannot run; "
                "docs/operators.md lists what can\n"
            )
            rows = [
                (e.origin.index, e.origin.type, e.origin.name, e.reason)
                for e in checked.unsupported
            ]
            print_table((">#", "op", "name", "reason"), rows)
        if checked.until:
            print(f"\nThe part before runs: add {until_flags(checked.until)}")
        for warning in checked.warnings:
            print(f"Warning: {warning}")
    return 0 if checked.programs else InputError.exit_status
