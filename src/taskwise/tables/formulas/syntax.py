"""A formula's text as a tree, with R's precedence and each node's place in the text.

formulaic and formulae are not used: neither reads ``||``, and what stands in a call, such as
``I(x^2)``, is Python to them.
"""

import re
from typing import Literal, NamedTuple

from ...wording import printable

_TOKEN = re.compile(
    r"""\s*(?:
        (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?(?![\w.]))
      | (?P<name>[\w.]+|`[^`]+`)
      | (?P<text>"[^"]*"|'[^']*')
      | (?P<symbol>%in%|%/%|%%|\*\*|\|\||[<>=!]=|[-+*/:^~|&!<>=(),])
      | (?P<other>\S)
    )""",
    re.VERBOSE,
)
_LOOSEST_FIRST = ("=", "~", "| ||", "&", "== != < <= > >=", "+ -", "* /", "%in% %% %/%", ":", "^")
_PRECEDENCE = {symbol: at for at, row in enumerate(_LOOSEST_FIRST) for symbol in row.split()}
# What follows a prefix is read down to operators of this precedence.
_PREFIXES = {"~": "|", "!": "==", "-": "^", "+": "^"}
_TIGHT = ("/", ":", "^", "%%", "%/%")  # R prints these without spaces
_MAX_DEPTH = 100
_CONTEXT = 30  # characters shown on each side of a fault


class FormulaError(ValueError):
    """Its message has three lines, the last of which points into the second."""


class Node(NamedTuple):
    """A ``"sum"`` has a signed ``"prefix"`` node for each summand after the first."""

    kind: Literal["number", "name", "text", "call", "group", "prefix", "infix", "sum", "symbol"]
    value: str  # a name without its backticks, a text without its quotes, or an operator
    children: tuple["Node", ...]
    source: str  # the whole formula
    start: int
    end: int
    depth: int = 0

    def is_infix(self, *operators: str) -> bool:
        return self.kind == "infix" and self.value in operators

    def is_call(self, *functions: str) -> bool:
        return self.kind == "call" and self.value in functions

    @property
    def bare(self) -> "Node":
        """Without the parentheses around it."""
        return self.children[0].bare if self.kind == "group" else self

    def __str__(self) -> str:
        """Spaced as R prints it, so that a term has one name however it is typed."""
        parts = list(map(str, self.children))
        match self.kind:
            case "call" | "group":
                return f"{self.value}({', '.join(parts)})"
            case "prefix":
                return self.value + parts[0]
            case "infix":
                return (self.value if self.value in _TIGHT else f" {self.value} ").join(parts)
            case "sum":
                return parts[0] + "".join(f" {part[0]} {part[1:]}" for part in parts[1:])
        return f'"{self.value}"' if self.kind == "text" else self.value

    def error(self, message: str) -> FormulaError:
        """The message, above the formula with this node underlined."""
        before, own, after = (
            printable(re.sub(r"\s", " ", self.source[start:end]))
            for start, end in ((0, self.start), (self.start, self.end), (self.end, None))
        )
        before = before if len(before) <= _CONTEXT else "..." + before[-_CONTEXT:]
        after = after if len(after) <= _CONTEXT else after[:_CONTEXT] + "..."
        own = own if len(own) <= 2 * _CONTEXT else own[: 2 * _CONTEXT] + "..."
        pointer = " " * len(before) + "^" * max(len(own), 1)
        return FormulaError(f"{printable(message)}\n    {before}{own}{after}\n    {pointer}")


def parse(text: str) -> Node:
    tokens = _tokenize(text)[::-1]
    tree = _expression(tokens, 0, 0)
    if len(tokens) > 1:
        raise _unexpected(tokens[-1])
    return tree


def _tokenize(text: str) -> list[Node]:
    """The last token is an empty symbol, which marks the end."""
    tokens = []
    for match in _TOKEN.finditer(text.rstrip()):
        kind = str(match.lastgroup)
        value = match[kind][1:-1] if match[kind][0] in "`\"'" else match[kind]
        value = value.removesuffix("L") if kind == "number" else value
        value = "^" if (kind, value) == ("symbol", "**") else value
        tokens.append(Node(kind, value, (), text, *match.span(kind)))  # type: ignore[arg-type]
        if kind == "other" and match[kind] in "`\"'":
            raise tokens[-1].error(f"The formula has a {match[kind]} that is never closed.")
        if kind == "other":
            raise tokens[-1].error(
                f"A formula cannot hold {match[kind]!r}. Put a column whose name has such a "
                "character in backticks."
            )
    return [*tokens, Node("symbol", "", (), text, len(text), len(text))]


def _expression(tokens: list[Node], loosest: int, nesting: int) -> Node:
    """Precedence climbing. ``tokens`` is reversed, and loses those that are read."""
    if nesting > _MAX_DEPTH:
        raise _too_deep(tokens[-1])
    left = _operand(tokens, nesting)
    while tokens[-1].kind == "symbol" and _PRECEDENCE.get(tokens[-1].value, -1) >= loosest:
        symbol = tokens.pop()
        right = _expression(tokens, _PRECEDENCE[symbol.value] + (symbol.value != "^"), nesting + 1)
        if symbol.value in "+-":  # kept flat, since a formula may have thousands of summands
            summands = left.children if left.kind == "sum" else (left,)
            signed = _joined("prefix", symbol.value, (right,), symbol, right)
            left = _joined("sum", "", (*summands, signed), left, right)
        else:
            left = _joined("infix", symbol.value, (left, right), left, right)
    return left


def _operand(tokens: list[Node], nesting: int) -> Node:
    token = tokens.pop()
    if token.kind == "name" and _is_next(tokens, "("):
        opening, arguments = tokens.pop(), []
        while not _is_next(tokens, ")"):
            arguments.append(_expression(tokens, 0, nesting + 1))
            if not _is_next(tokens, ","):
                break
            tokens.pop()
        return _joined("call", token.value, tuple(arguments), token, _closing(tokens, opening))
    if token.kind != "symbol":
        return token
    if token.value == "(":
        inner = _expression(tokens, 0, nesting + 1)
        return _joined("group", "", (inner,), token, _closing(tokens, token))
    if token.value in _PREFIXES:
        inner = _expression(tokens, _PRECEDENCE[_PREFIXES[token.value]], nesting + 1)
        return _joined("prefix", token.value, (inner,), token, inner)
    where = f"before {token.value!r}" if token.value else "at its end"
    raise token.error(f"The formula lacks a term {where}.")


def _is_next(tokens: list[Node], symbol: str) -> bool:
    return (tokens[-1].kind, tokens[-1].value) == ("symbol", symbol)


def _closing(tokens: list[Node], opening: Node) -> Node:
    if _is_next(tokens, ""):
        raise opening.error("The formula has a ( that is never closed.")
    if not _is_next(tokens, ")"):
        raise _unexpected(tokens[-1])
    return tokens.pop()


def _joined(kind: str, value: str, children: tuple[Node, ...], first: Node, last: Node) -> Node:
    depth = 1 + max((child.depth for child in children), default=0)
    if depth > _MAX_DEPTH:
        raise _too_deep(last)
    return Node(kind, value, children, first.source, first.start, last.end, depth)  # type: ignore[arg-type]


def _too_deep(node: Node) -> ValueError:
    return node.error(f"The formula is nested more than {_MAX_DEPTH} deep.")


def _unexpected(token: Node) -> ValueError:
    if token.kind == "symbol" and token.value != "(":
        return token.error(f"The formula has a stray {token.value!r}.")
    return token.error(
        f"The formula lacks an operator, such as +, before {token.value!r}. Put a column whose "
        "name has spaces in backticks."
    )
