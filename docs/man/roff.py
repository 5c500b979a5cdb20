# SPDX-License-Identifier: MIT
"""Turns the Markdown that docs/ is written in into man(7) macros."""

import re
from typing import Callable, Iterator, Optional

# Gives the man page, such as "rdmad(8)", for a link's target, or None to keep only its text.
Resolver = Callable[[str], Optional[str]]

INLINE = re.compile(r"`(?P<code>[^`]+)`|\*\*(?P<bold>.+?)\*\*|(?<![\w*])\*(?P<italic>\w[^*]*)\*"
                    r"|\[(?P<label>[^]]+)\]\((?P<target>[^)]+)\)")
ITEM = re.compile(r"(-|\d+\.) +")
# Titles of a table's column that a list has no need to repeat.
PLAIN_TITLES = {"Does", "Effect", "Examples", "Holds", "Meaning", "Means", "Shows", "Value"}
SPECIAL = {"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", '"': r"\(dq", "^": r"\(ha",
           "~": r"\(ti"}


def escape(text: str) -> str:
    """Every character stays as typed, so that it can be searched for and pasted."""
    return "".join(SPECIAL.get(c, c) if c.isascii() else rf"\[u{ord(c):04X}]" for c in text)


def protect(line: str) -> str:
    return r"\&" + line if line.startswith(".") else line


def page_reference(page: str) -> str:
    name, section = page.split("(")
    return rf"\fB{escape(name)}\fR({section}"


def split_blocks(markdown: str) -> Iterator[list[str]]:
    """Blank lines end a block, except in fenced code. Headings and list items start one."""
    block: list[str] = []
    fenced = False
    for line in markdown.splitlines():
        is_fence = line.lstrip().startswith("```")
        in_list = not block or block[-1].endswith(":") or ITEM.match(block[0])
        starts = is_fence or re.match("#+ ", line) or (in_list and ITEM.match(line))
        if block and not fenced and (starts or not line.strip()):
            yield block
            block = []
        if fenced or (line.strip() and not line.startswith("<!--")):
            block.append(line)
        if (fenced and is_fence) or (not fenced and re.match("#+ ", line)):
            yield block
            block = []
        fenced ^= is_fence
    if block:
        yield block


def cells(row: str) -> list[str]:
    return [cell.strip().replace(r"\|", "|") for cell in re.split(r"(?<!\\)\|", row.strip())[1:-1]]


class Converter:
    def __init__(self, resolve: Resolver) -> None:
        self.resolve = resolve

    def span(self, match: re.Match[str]) -> str:
        if match["label"]:
            page = self.resolve(match["target"])
            if page and match["label"].strip("`") in (page.split("(")[0], match["target"]):
                return page_reference(page)
            return self.inline(match["label"]) + (f" ({page_reference(page)})" if page else "")
        if match["italic"]:
            return rf"\fI{escape(match['italic'])}\fR"
        return rf"\fB{escape(match['code'] or match['bold'].replace('`', ''))}\fR"

    def inline(self, text: str) -> str:
        roff, done = "", 0
        for match in INLINE.finditer(text):
            roff += escape(text[done:match.start()]) + self.span(match)
            done = match.end()
        return protect(roff + escape(text[done:]))

    def table(self, rows: list[str]) -> Iterator[str]:
        """As a list, since long cells do not fit side by side on a terminal."""
        titles = [re.sub(r"`|\[|\]\([^)]*\)", "", title) for title in cells(rows[0])]
        labels = ["" if title in PLAIN_TITLES else title for title in titles[1:]]
        caption = titles[0]
        if len(labels) == 1:
            caption, labels = " / ".join(filter(None, [caption, *labels])), [""]
        if " " in caption:
            yield from (".PP", rf"\fI{escape(caption)}:\fR")
        for term, *values in map(cells, rows[2:]):
            yield from (".TP", self.inline(term) or r"\&")
            lines = [self.inline(f"{label}: {value}" if label else value)
                     for label, value in sorted(zip(labels, values), key=lambda x: bool(x[0]))
                     if value]
            yield "\n.br\n".join(lines) or r"\&"

    def block(self, lines: list[str]) -> Iterator[str]:
        text = " ".join(line.strip() for line in lines)
        if lines[0].lstrip().startswith("```"):
            yield from (".PP", ".RS 4", ".EX")
            yield from (protect(escape(line)) for line in lines[1:-1])
            yield from (".EE", ".RE")
        elif heading := re.match("(#+) (.*)", text):
            title = heading[2].replace("`", "")
            yield f".SH {escape(title.upper())}" if heading[1] == "##" else f".SS {escape(title)}"
        elif text.startswith("|"):
            yield from self.table(lines)
        elif text.startswith("> "):
            yield from ('.IP "" 8', self.inline(text[2:]))
        elif item := ITEM.match(text):
            yield r".IP \(bu 2" if item[1] == "-" else f".IP {item[1]} 3"
            yield self.inline(text[item.end():])
        else:
            yield from (".PP", self.inline(text))

    def convert(self, markdown: str) -> str:
        blocks = map(self.block, split_blocks(markdown))
        roff = "".join(f"{line}\n" for block in blocks for line in block)
        return re.sub(r"(?m)^(\.S[HS] .*\n)\.PP\n", r"\1", roff)
