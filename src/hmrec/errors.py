"""`UserError`, the only exception that the command line prints without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

_MAX_LISTED_CHOICES = 100


class UserError(Exception):
    """An error that the user can fix. The message names the cause and, where possible, the fix."""

    def __str__(self) -> str:
        return sanitize_text(super().__str__(), allowed_characters="\n")


def sanitize_text(value: object, allowed_characters: str = "") -> str:
    """Return `str(value)` with a space for each non-printable character that is not in `allowed_characters`.

    This prevents text from the input from inserting line breaks or terminal escape sequences.
    """
    return "".join(
        character if character.isprintable() or character in allowed_characters else " " for character in str(value)
    )


def create_unknown_name_error(description: str, name: str, valid_names: Iterable[str]) -> UserError:
    """Return the error for a `name` that is not in `valid_names`, with the closest match as a suggestion.

    `description` says what the name refers to, such as "setting".
    """
    choices = sorted(valid_names)
    message = f"There is no {description} '{name}'."
    if close_matches := get_close_matches(name, choices, n=1):
        message += f" Did you mean '{close_matches[0]}'?"
    if len(choices) <= _MAX_LISTED_CHOICES:
        message += f" Choose from: {', '.join(choices) or '(none)'}."
    return UserError(message)
