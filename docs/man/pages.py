# SPDX-License-Identifier: MIT
"""usage: pages.py SOURCE_DIR OUTPUT_DIR

Makes the man pages from docs/, the public headers and the schema, so that no fact is kept twice."""

import json
import os
import re
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Optional

import header
import reference
import roff

# What is for those who work on rdmad itself gets no man page.
DEVELOPER_PAGES = {"architecture.md", "testing.md"}
DEVELOPER_SECTIONS = re.compile("Extending|Adding to|How it is checked")

# Any other page, docs/NAME.md, becomes rdmad-NAME(7) and has its topic in the README as a summary.
NAMED_PAGES = {
    "rdmactl.md": ("rdmactl", 1, "inspect and control RDMA devices and resources through rdmad"),
    "emulator.md": ("rdmad-emu", 1, "emulated ConnectX devices under the stock libraries"),
    "library.md": ("librdmad", 3, "the C client of rdmad"),
    "declared-state.md": ("rdmad-objects.d", 5, "files that declare rdmad's objects"),
    "state.md": ("rdmad-state", 5, "what rdmad stores, and how it reports what is lost"),
    "configuration.md": ("rdmad.json", 5, "rdmad's settings"),
    "systemd.md": ("rdmad.service", 8, "rdmad's systemd units"),
    "keeper.md": ("rdmad-keeper", 8, "hold rdmad's regions while it restarts"),
    "methods.md": ("rdmad-methods", 7, "every method, event type and record of rdmad's protocol"),
}

# The sections of configuration.md that go to rdmad(8); "" is the text before the first.
DAEMON_SECTIONS = ("", "Options", "Reloading", "Checking")


@dataclass
class Page:
    name: str
    section: int
    summary: str
    parts: dict[str, str]  # Markdown, by the title of its section
    aliases: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.name}({self.section})"


def split_sections(markdown: str) -> dict[str, str]:
    introduction, *rest = re.split(r"(?m)^## (.*)\n", markdown.partition("\n")[2])
    return {title: text for title, text in zip(["", *rest[::2]], [introduction, *rest[1::2]])
            if not DEVELOPER_SECTIONS.match(title)}


def add_header(page: Page, path: Path) -> None:
    text = path.read_text()
    page.parts["Functions"] = f"```c\n#include <{path.name}>\n```\n\n{header.to_markdown(text)}"
    page.aliases = header.functions(text)


def collect(source: Path, methods: str) -> dict[str, Page]:
    """The pages, by the file that links name."""
    readme = (source / "README.md").read_text()
    topics = dict(re.findall(r"(?m)^\| \[.*\]\(docs/(\S+)\) \| ([^|]*) \|$", readme))
    texts = {path.name: path.read_text() for path in sorted(source.glob("docs/*.md"))
             if path.name not in DEVELOPER_PAGES}
    pages = {}
    for file, text in {**texts, "methods.md": methods}.items():
        topic = topics.get(file) or text.partition("\n")[0].lstrip("# ")
        name, section, summary = NAMED_PAGES.get(file, (f"rdmad-{file[:-3]}", 7, topic))
        pages[file] = Page(name, section, summary.replace("`", ""), split_sections(text))

    settings = pages["configuration.md"].parts
    daemon = Page("rdmad", 8, "the RDMA control plane of a Linux host",
                  {title: settings.pop(title) for title in DAEMON_SECTIONS})
    daemon.parts[""] = readme.split("\n\n")[1] + "\n" + daemon.parts[""]
    pages["README.md"] = daemon

    add_header(pages["library.md"], source / "client/rdmad.h")
    pages["rdmad-verbs.h"] = Page(
        "librdmad-verbs", 3, "attach to the registered memory that rdmad keeps",
        {"": "An application uses this library to work on a [region](regions.md). Build with "
             "`pkg-config --cflags --libs librdmad-verbs`.\n"})
    add_header(pages["rdmad-verbs.h"], source / "client/rdmad-verbs.h")
    return pages


def body_of(page: Page) -> str:
    """A block of code that opens the page and starts with the program's name is its synopsis."""
    parts = dict(page.parts)
    description = parts.pop("", "")
    synopsis = re.search(rf"(?ms)^```\n{re.escape(page.name)} .*?^```\n", description)
    opening = {"Synopsis": synopsis[0] if synopsis else "",
               "Description": description.replace(synopsis[0], "") if synopsis else description}
    return "".join(f"## {title}\n\n{text}\n"
                   for title, text in [*opening.items(), *parts.items()] if text.strip())


def render(page: Page, pages: dict[str, Page], version: str) -> str:
    related = {str(other) for other in pages.values()} if page.name == "rdmad" else {"rdmad(8)"}

    def resolve(target: str) -> Optional[str]:
        other = pages.get(Path(target.partition("#")[0]).name)
        if other is None or other is page:
            return None
        related.add(str(other))
        return str(other)

    body = roff.Converter(resolve).convert(body_of(page))
    date = time.strftime("%Y-%m-%d",
                         time.gmtime(int(os.environ.get("SOURCE_DATE_EPOCH", time.time()))))
    return (f'.TH {page.name.upper()} {page.section} {date} "rdmad {version}" "rdmad manual"\n'
            ".nr HY 0\n.nh\n.ad l\n"
            f".SH NAME\n{roff.escape(', '.join([page.name, *page.aliases]))} "
            f"\\- {roff.escape(page.summary)}\n{body}.SH SEE ALSO\n"
            + ",\n".join(map(roff.page_reference, sorted(related - {str(page)}))) + "\n")


def main(source: Path, output: Path) -> None:
    document = json.loads((source / "protocol/openrpc.json").read_text())
    methods = reference.to_markdown(document)
    pages = collect(source, methods)
    for page in pages.values():
        folder = output / f"man{page.section}"
        folder.mkdir(parents=True, exist_ok=True)
        file = f"{page.name}.{page.section}"
        (folder / file).write_text(render(page, pages, document["info"]["version"]))
        for alias in page.aliases:
            (folder / f"{alias}.{page.section}").write_text(f".so {folder.name}/{file}\n")
    (output / "methods.md").write_text(methods)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
