"""A page is a header and a list of sections. A section that raises costs only itself."""

from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from markupsafe import Markup

from ..analysis.findings.evidence import CURVES, Evidence
from ..analysis.target import Target
from ..model.errors import FATAL, describe_fault
from .live import banner
from .payload import Payload
from .rendering import assets, render


@dataclass
class Section:
    """What a section's `build` returns. The default template shows a list of sentences, tables and charts."""

    view: Any
    template: str = "blocks.html"
    id: str = ""  # with an id, the page's navigation links to the section
    shows: dict[Evidence, str] = field(default_factory=dict)  # the id of the element that shows each kind of evidence


@dataclass
class Page:
    """What sections share while the page is built. It is built from the bottom up, so the top can link downwards."""

    target: Target | None = None
    warnings: list[str] = field(default_factory=list)
    code_notice: str = ""  # says that the page holds code
    payload: Payload = field(default_factory=Payload)
    links: dict[Evidence, str] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)  # a sentence for each section that raised
    html: str = ""

    def fill(self, sections: list[ModuleType], subject: Any, refresh: float | None = None, **header: Any) -> None:
        """Builds each section for the run or comparison, and sets `html` to the whole page."""
        bodies: list[Markup] = []
        navigation: list[tuple[str, str]] = []
        for module in reversed(sections):
            html, section_id = self._build(module, subject)
            bodies.insert(0, Markup(html))
            if section_id:
                navigation.insert(0, (section_id, module.TITLE))
        header |= {"live": banner(refresh), "code_notice": self.code_notice}
        series = self.payload.encoded
        self.html = render("page.html", sections=bodies, navigation=navigation, series=series, **assets(), **header)

    def link_to(self, evidence: Evidence | None, attempt: int | None = None) -> str:
        """The id of the element that shows this evidence best, failing that of the curves, failing that nothing."""
        wanted = (evidence.of_attempt(attempt), evidence, evidence.in_general(), CURVES) if evidence else (CURVES,)
        return next((self.links[one] for one in wanted if one in self.links), "")

    def _build(self, module: ModuleType, subject: Any) -> tuple[str, str]:
        try:
            section = module.build(subject, self)
            html = render(section.template, view=section.view, id=section.id, title=module.TITLE) if section else ""
            self.payload.encode_added()
        except FATAL:
            raise
        except Exception as error:
            self.payload.discard_added()
            sentence = f"The section “{module.TITLE}” could not be built ({describe_fault(error)})."
            self.faults.insert(0, sentence)
            return render("fault.html", sentence=sentence), ""
        if section is None:
            return "", ""
        self.links |= section.shows
        return html, section.id
