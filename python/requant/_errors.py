"""Errors of the kinds that the package finds by itself."""

from requant._core import Error


def invalid_input(message: str) -> Error:
    error = Error(message)
    error.kind = "invalid_input"
    return error


def invalid_option(message: str) -> Error:
    error = Error(message)
    error.kind = "invalid_option"
    return error
