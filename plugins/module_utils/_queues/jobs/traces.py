"""The exception and the application's innermost frame in a stack trace.

PGMQ runs these same patterns in SQL. So they use only what Python and PostgreSQL read alike, and none that is run on a
whole trace captures anything, which is slow there. Each starts at a line or at the start, which keeps the time linear.
"""

from __future__ import annotations

import re
from typing import NamedTuple

LONGEST_HEADLINE = 1000
LONGEST_FRAME = 600

_JVM_LIBRARIES = (
    r"javax?|jakarta|jdk|sun|kotlinx?|scala|groovy|akka|reactor|feign|okhttp3|okio|retrofit2|redis|oracle|software\.amazon"
    r"|com\.(?:sun|fasterxml|google|rabbitmq|zaxxer|mysql|mongodb|amazonaws|azure|microsoft|stripe)"
    r"|io\.(?:netty|grpc|micrometer|opentelemetry|lettuce|quarkus|micronaut|smallrye|vertx|github\.resilience4j)"
    r"|org\.(?:springframework|apache|hibernate|postgresql|mariadb|eclipse|jboss|jooq|aspectj|codehaus|glassfish|json)"
)
_DOTNET_LIBRARIES = (
    "System|Interop|Microsoft|Azure|Amazon|Npgsql|MySqlConnector|MongoDB|StackExchange|Dapper|Newtonsoft|Polly|Grpc|Stripe"
    "|AutoMapper|FluentValidation|MediatR|Castle|Autofac|RabbitMQ|MassTransit|NServiceBus|Rebus|EasyNetQ|Wolverine"
)
_PYTHON_LIBRARY = r"<|[^\n]*(?:(?:site|dist)-packages|/lib(?:64)?/python[0-9]|\\Lib\\)"
_AT_LIBRARY = (
    rf"(?:[^ \n/(]*/)*(?:{_JVM_LIBRARIES}|{_DOTNET_LIBRARIES})\."
    r"|[^\n]*(?:node_modules|node:|\(internal/|\((?:<anonymous>|native|<generated>|index [0-9]+)\)|\$Proxy)"
)

# Python prints the innermost frame last, and then the exception. An exception group has a margin of bars.
PYTHON_FRAME = r'\n[ |]+File "[^\n"]*", line [0-9]'
BEFORE_LAST_FRAME = r'\A.*\n(?=[ |]+File "[^\n"]*", line [0-9])'
BEFORE_LAST_APPLICATION_FRAME = rf'\A.*\n(?=[ |]+File "(?!{_PYTHON_LIBRARY})[^\n"]*", line [0-9])'
PYTHON_EXCEPTION = r"\n(?: +\| )?[^ \t\r\n][^\n]*"

# The others print the exception first, and then the innermost frame. Java, JavaScript and .NET start a frame with "at".
_AT = r"(?:[^\n(]*\(|[^\n]*:[0-9]+:[0-9])[^\n]*"
_RUBY = r"[^ \t\n]+:[0-9]+:in [^\n]*"
_PHP = r"[^ \n]+\([0-9]+\): [^\n]*"
FRAME = rf"\n(?:[ \t]+at {_AT}|[ \t]*(?:from )?{_RUBY}|#[0-9]+ {_PHP})"
APPLICATION_FRAME = (
    rf"\n(?:[ \t]+at (?!{_AT_LIBRARY}){_AT}"
    rf"|[ \t]*(?:from )?(?!<internal:|[^ \n]*(?:/gems/|/lib/ruby/)){_RUBY}(?:\n[^\n]*)?"  # With the next: see below.
    rf"|#[0-9]+ (?![^ \n]*/vendor/){_PHP})"
)
# Java and .NET wrap exceptions in others that say little, such as "Listener threw exception".
BEFORE_ROOT_CAUSE = r"\A.*(?:\nCaused by: | ---> (?:\(Inner Exception #[0-9]+\) )?)"
# Java leaves out the frames that a cause shares with its wrapper, so the application's may be only in a wrapper.
THROUGH_LAST_APPLICATION_FRAME = rf"\A.*{APPLICATION_FRAME}"
FIRST_LINE = r"[^ \t\r\n][^\n]*"
# The digits in `psycopg2.errors.` or `Aws::S3::` are no id.
TYPES_MODULE = r"\A[A-Za-z_][A-Za-z0-9_.:]*[.:](?=[A-Z][A-Za-z0-9_]*(?:: |\Z))"

# Each is a pattern and what replaces its first match. They are applied in order.
Rewrites = tuple[tuple[str, str], ...]
HEADLINE_REWRITES: Rewrites = (
    (r'\A(?:[ |\n]+|Exception in thread "[^"]*" |Unhandled exception\. )', ""),
    (r"(?:<---)?\r?\Z", ""),
    (r"\AError \[([A-Za-z0-9]+Error)\]", r"\1"),  # As Node.js logs an error that was given a name.
    (r"\A[^ ]+:[0-9]+:in [`'][^']*': (.*) \(([A-Z][A-Za-z0-9_:]*)\)\Z", r"\2: \1"),  # Ruby names the type last.
    (r"\A[^ ]+:[0-9]+:in [`'][^']*': ", ""),
)
# Directories and line numbers go, so that a cause keeps its id from one release of the application to the next.
FRAME_REWRITES: Rewrites = (
    (r"\A[ \t\n|]*(?:at (?:async )?(?:Object\.)?|from |#[0-9]+ )?", ""),
    # Ruby lists a built-in method, such as fetch, with its caller's line. The caller comes next.
    (r"\A([^ \n]+:[0-9]+:in )[^\n]*\n[ \t]*(?:from )?\1", r"\1"),
    (r"\r?(?:\n.*)?\Z", ""),
    (r'\AFile "(?:[^"]*[/\\])?([^"/\\]*)", line [0-9]+(?:, in )?', r"\1:"),
    (r"\A(?:[^ ]*/)?([^ /]+):[0-9]+:in [`'](?:[^']* in )?([^' ]*)'.*", r"\1:\2"),
    (r"\A(?:[^ ]*/)?([^ /]+)\([0-9]+\): ([^(]*).*", r"\1:\2"),  # PHP
    (r"\A([^(]*) \((?:.*[/\\])?([^/\\]*):[0-9]+:[0-9]+\).*", r"\2:\1"),  # JavaScript, with a function and without.
    (r"\A[^(]*[/\\]([^/\\(]*):[0-9]+:[0-9]+[ {]*\Z", r"\1"),
    (r"\A(?:[^ (]*/)?([^ (/]*)\(.*", r"\1"),  # Java and .NET
    (r"<([A-Za-z0-9_]+)>[a-z]__[0-9_]+(?:\.MoveNext)?", r"\1"),  # The names that their compilers make up.
    (r"lambda\$([A-Za-z0-9_]+)\$[0-9]+", r"\1"),
    (r"<>c(?:__DisplayClass[0-9_]+)?\.", ""),
)


class Trace(NamedTuple):
    headline: str  # The exception's type, and the first line of its message.
    frame: str  # Empty if no frame is the application's.

    @property
    def module(self) -> str:
        return _first(TYPES_MODULE, self.headline)


def read_trace(error: str) -> Trace | None:
    """None if this is no stack trace, or if it was cut off before its exception."""
    if "\n" not in error:
        return None
    text = "\n" + error
    if _first(PYTHON_FRAME, text):
        end = _after(BEFORE_LAST_FRAME, text)
        headline = _first(PYTHON_EXCEPTION, end)
        # An application that is installed as a package looks like a library. Then the innermost frame has to do.
        own = _after(BEFORE_LAST_APPLICATION_FRAME, text)
        frame = _first(FIRST_LINE, end if own == text else own)
    elif _first(FRAME, error):
        root = _after(BEFORE_ROOT_CAUSE, text)
        headline = _first(FIRST_LINE, root)
        frame = _first(APPLICATION_FRAME, root) or _first(
            APPLICATION_FRAME, _after(BEFORE_ROOT_CAUSE, _first(THROUGH_LAST_APPLICATION_FRAME, text))
        )
    else:
        return None
    if not headline:
        return None
    return Trace(
        _rewritten(headline[:LONGEST_HEADLINE], HEADLINE_REWRITES), _rewritten(frame[:LONGEST_FRAME], FRAME_REWRITES)
    )


def _first(pattern: str, text: str) -> str:
    found = re.search(pattern, text, re.DOTALL)
    return found[0] if found else ""


def _after(start: str, text: str) -> str:
    found = re.match(start, text, re.DOTALL)
    return text[found.end() :] if found else text


def _rewritten(text: str, rewrites: Rewrites) -> str:
    for pattern, replacement in rewrites:
        text = re.sub(pattern, replacement, text, count=1, flags=re.DOTALL)
    return text
