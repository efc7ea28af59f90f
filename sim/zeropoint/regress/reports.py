"""A regression's results as JUnit XML, and its coverage as one page."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from xml.etree import ElementTree

import jinja2

from zeropoint.errors import printable
from zeropoint.regress.code_coverage import Share
from zeropoint.regress.plan import Feature
from zeropoint.regress.results import Results

_LONGEST_TEXT = 10_000


def junit_xml(
    results: Results,
    design: Callable[[int], str],
    details: Callable[[int], Sequence[str]],
    stopped: str | None = None,
    notes: Sequence[str] = (),
) -> bytes:
    """`design` names what a seed ran on, and `details` gives the lines under a failed one.

    `stopped` says why seeds are missing.
    """
    counts = {
        "name": "zeropoint regress",
        "tests": str(len(results.verdicts) + bool(stopped)),
        "failures": str(len(results.failures)),
        "errors": str(int(bool(stopped))),
        "time": f"{sum(verdict.seconds for verdict in results.verdicts):.3f}",
    }
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts)

    def text(line: str) -> str:
        return printable(line, _LONGEST_TEXT)  # XML has no way to hold a control character

    for verdict in sorted(results.verdicts, key=lambda verdict: verdict.seed):
        seed = verdict.seed
        own = results.suite
        where = own.match(seed).value if own.of_runtimes else design(seed)
        group = text(f"regress.{where}.{own.kind(seed)}")
        case = ElementTree.SubElement(
            suite, "testcase", classname=group, name=f"seed {seed}", time=f"{verdict.seconds:.3f}"
        )
        if verdict.cause is not None:
            failure = ElementTree.SubElement(case, "failure", message=text(verdict.cause))
            failure.text = "\n".join(map(text, [verdict.cause, *details(seed)]))
    if stopped:  # or a run that was cut short would look like one that passed
        case = ElementTree.SubElement(suite, "testcase", classname="regress", name="the whole run")
        ElementTree.SubElement(case, "error", message=text(stopped))
    if notes:
        ElementTree.SubElement(suite, "system-out").text = "\n".join(map(text, notes))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def bins_hit(results: Results, names: Sequence[str]) -> Share:
    return Share(sum(results.bins[name] > 0 for name in names), len(names))


@dataclass(frozen=True)
class Section:
    """One feature on the page: its bins with their hits, in groups."""

    name: str
    groups: Mapping[str, Mapping[str, int]]
    origin: Feature | None = None

    @property
    def share(self) -> Share:
        hits = [count for bins in self.groups.values() for count in bins.values()]
        return Share(sum(map(bool, hits)), len(hits))


def planned_sections(results: Results) -> list[Section]:
    """Without the features of kinds that no seed ran."""
    ran, bins = {results.suite.kind(verdict.seed) for verdict in results.verdicts}, results.bins
    return [
        Section(
            own.name,
            {
                group: {n: bins[f"{group}/{n}"] for n in names}
                for group, names in own.groups.items()
            },
            own,
        )
        for own in results.plan
        if ran & set(own.kinds) or (results.suite.programs and bins_hit(results, own.bins).hit)
    ]


def coverage_page(
    results: Results, command: str, sections: Sequence[Section], notes: Sequence[str] = ()
) -> bytes:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["number"] = "{:,}".format
    total = Share(sum(own.share.hit for own in sections), sum(own.share.total for own in sections))
    template = environment.from_string((files(__package__) / "coverage.html").read_text("utf-8"))
    command = printable(command, _LONGEST_TEXT)
    page = template.render(
        results=results, command=command, sections=sections, total=total, notes=notes
    )
    return page.encode(errors="replace")
