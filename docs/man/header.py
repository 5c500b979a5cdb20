# SPDX-License-Identifier: MIT
"""Reads a library's public header, whose comments are its reference, as Markdown."""

import re

# An optional comment at the margin, and the declarations up to the next blank line or comment.
ENTRY = re.compile(r"(?m)^(?=\S)(?:/\*(?P<comment>(?s:.*?))\*/\n)?(?P<code>(?:(?!/\*).+\n)*)")
BOILERPLATE = re.compile(r"(?ms)^#ifdef __cplusplus.*?^#endif\n|^#(pragma|include)[^\n]*\n"
                         r"|^/\* SPDX[^\n]*\n")


def functions(header: str) -> list[str]:
    return re.findall(r"(?m)^\w.*?\b(rdmad_\w+)\(", header)


def prose(comment: str) -> str:
    text = re.sub(r"(?m)^ \*( |$)", "", comment).strip()
    return re.sub(r"(?<![`\w])(\*\w+|rdmad_\w+\(\))", r"`\1`", text)


def to_markdown(header: str) -> str:
    parts = []
    for entry in ENTRY.finditer(BOILERPLATE.sub("", header)):
        text = prose(entry["comment"] or "")
        if entry["code"]:
            parts.append(f"```c\n{entry['code']}```")
            text = text and f"> {text}"
        elif topic := re.fullmatch(r"(?s)(\w+)\. (.*)|([^.]+)", text):
            # "Calls. Each takes..." or "Connections" opens a group of functions.
            text = f"### {topic[1] or topic[3]}\n\n{topic[2] or ''}"
        parts.append(text)
    return "\n\n".join(parts) + "\n"
