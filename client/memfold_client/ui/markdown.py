"""Turns a fact's Markdown into a tree for the page to build, so that no text is ever parsed as HTML.

A node is a string, or [tag, attributes, *children]. Tags come from the parser's own rules, never from the text.
"""

from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token

# Past this, parsing and layout take long enough to stall the page, so the text shows as it is.
MAX_RENDERED = 100_000

# Emphasis can nest without end, and both the JSON encoder and the page recurse.
_MAX_DEPTH = 40
_PARSER = MarkdownIt("js-default")
_LINKS = ("http://", "https://", "mailto:")
# A fact's headings rank below the page's own.
_TAGS = {"h1": "h3", "h2": "h4", "h3": "h5", "h4": "h6", "h5": "h6"}


def tree(text: str) -> list[Any]:
    return [["pre", {}, text]] if len(text) > MAX_RENDERED else _nodes(_PARSER.parse(text))


def _nodes(tokens: list[Token]) -> list[Any]:
    stack: list[list[Any]] = [[]]
    for token in tokens:
        if token.hidden:
            continue
        if token.nesting < 0:
            stack.pop()
        elif token.nesting == 0:
            stack[-1] += _leaf(token)
        elif len(stack) > _MAX_DEPTH:
            stack.append(stack[-1])
        else:
            stack[-1].append(element := _element(token))
            stack.append(element)
    return stack[0]


def _element(token: Token) -> list[Any]:
    if token.tag == "a":
        href = str(token.attrs["href"])
        if href.lower().startswith(_LINKS):
            return ["a", {"href": href, "title": href, "target": "_blank", "rel": "noopener noreferrer"}]
        return ["span", {"class": "local-link", "title": href}]
    return [_TAGS.get(token.tag, token.tag), {"start": token.attrs["start"]} if "start" in token.attrs else {}]


def _leaf(token: Token) -> list[Any]:
    match token.type:
        case "inline":
            return _nodes(token.children or [])
        case "image":
            return [["span", {"class": "no-image", "title": token.attrs["src"]}, f"Image not loaded: {token.content}"]]
        case "fence" | "code_block":
            return [["pre", {}, ["code", {}, token.content]]]
        case "code_inline":
            return [["code", {}, token.content]]
        case "hr" | "hardbreak":
            return [[token.tag, {}]]
        case "softbreak":
            return ["\n"]
    return [token.content] if token.content else []
