"""Area and clock rate."""

from zeropoint.cli.display import print_table
from zeropoint.synth.designs import Design
from zeropoint.synth.flow import Report
from zeropoint.synth.targets import Target


def print_report(design: Design, target: Target, report: Report) -> None:
    print(f"{design.label} on the {target.part}, with its timing wrapper\n")
    rows = zip(target.family.labels, report.used, target.capacity, strict=True)
    print_table(("resource", ">used", ">available"), list(rows))
    print(f"\nTools: {', '.join(f'{name} {version}' for name, version in report.tools.items())}")
    if report.fmax_mhz is None:
        print("No clock rate: this target is mapped, but not placed and routed")
    else:
        print(f"Routed clock rate: {report.fmax_mhz} MHz")
        print(f"Critical path: {' -> '.join(report.critical_path)}")
