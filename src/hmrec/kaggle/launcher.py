"""A script, `launcher.py kaggle ARGUMENT...`: runs the kaggle client with the status code in every HTTP error message.

When an error response has a JSON body, the client reports only the server's message, which can be any text.
"""

import runpy
import sys

from requests import HTTPError


def format_http_error(error: HTTPError) -> str:
    """Return the message of `error`, prefixed with the status code and the URL unless requests has included them."""
    message, response = OSError.__str__(error), error.response
    if response is None or response.url in message:
        return message
    # The client also raises for an error code in the JSON body of a response with status 200.
    is_error_in_body = response.ok and "application/json" in response.headers.get("Content-Type", "")
    status_code = response.json()["code"] if is_error_in_body else response.status_code
    return f"{status_code} {'Client' if status_code < 500 else 'Server'} Error for url {response.url}: {message}"


if __name__ == "__main__":
    HTTPError.__str__ = format_http_error  # type: ignore[method-assign, assignment]
    del sys.argv[0]
    runpy.run_module("kaggle", run_name="__main__")
