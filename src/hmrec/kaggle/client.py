"""Runs the kaggle client, and turns its failures into advice."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hmrec.errors import UserError

COMPETITION = "h-and-m-personalized-fashion-recommendations"
# With these set, as `make VERBOSE=1` would, the client prints its requests' headers, credentials included.
_VERBOSITY_VARIABLES = ("VERBOSE", "VERBOSE_OUTPUT")
_SECRET_VARIABLES = ("KAGGLE_API_TOKEN", "KAGGLE_KEY")
_LAUNCHER = str(Path(__file__).with_name("launcher.py"))
_CANCELLED_PATTERN = r"(?m)^User cancelled"
_QUOTED_LINE_COUNT = 5
_ADVICE_BY_PATTERN = {
    r"Authentication required|\b401 Client": (
        "Kaggle has no valid credentials from you. Run `kaggle auth login`, or set KAGGLE_API_TOKEN."
    ),
    r"(?i)daily|allowance|submission limit|\b429 Client": (
        "Kaggle's daily limit is reached, or it asks you to slow down. Try again later; the limit resets at 00:00 UTC."
    ),
    r"\b403 Client": (
        f"Kaggle denied access. Accept the rules at https://www.kaggle.com/competitions/{COMPETITION}/rules, "
        "and verify your phone number in your Kaggle settings."
    ),
    r"\b400 Client.*Submission": "Kaggle declined the submission. If you have used the daily limit, try tomorrow.",
    r"failed to score": "Kaggle could not score the file. Fix what it reports, and submit again.",
    r"Timed out after": "Kaggle has the file, but has not scored it yet. The same command fetches the score later.",
    r"Could not submit": "The upload failed, and nothing was submitted. Check the connection, and try again.",
    _CANCELLED_PATTERN: "The kaggle client was interrupted. Run the command again.",
}


@dataclass(frozen=True)
class ClientResponse:
    """The client's output. `stdout` and `stderr` may hold credentials, so only `create_error` may show them."""

    stdout: str
    stderr: str
    exit_code: int | None  # None after a timeout

    @property
    def succeeded(self) -> bool:
        """Whether it ran to its end. It also exits with 0 after Ctrl-C, and after some errors that callers detect."""
        return self.exit_code == 0 and not re.search(_CANCELLED_PATTERN, self.stdout)

    def parse_rows(self) -> list[dict[str, Any]]:
        """Return the list of `--format json`. Warnings may surround it, and an empty one is printed as a sentence."""
        match = re.search(r"^\[\s*\{", self.stdout, re.MULTILINE)
        return json.JSONDecoder().raw_decode(self.stdout, match.start())[0] if match else []

    def create_error(self, default_advice: str) -> UserError:
        """Return an error with the advice that matches the output, or `default_advice`, and the output's last lines."""
        # A progress bar or a warning is never the cause, but may match an advice pattern.
        lines = f"{self.stdout}\n{self.stderr}".splitlines()
        output = "\n".join(
            line for line in lines if line.strip() and "%|" not in line and not line.startswith("Warning:")
        )
        if self.exit_code is None:
            message = f"Kaggle did not answer in time; --timeout allows longer. {default_advice}"
        else:
            matches = (advice for pattern, advice in _ADVICE_BY_PATTERN.items() if re.search(pattern, output))
            message = next(matches, default_advice)
        if "Authentication required" not in output:  # that output is only a long help text
            quoted_lines = _redact_secrets(output).splitlines()[-_QUOTED_LINE_COUNT:]
            message += "".join(f"\n  kaggle: {line}" for line in quoted_lines)
        return UserError(message)


def run_client(*arguments: str, timeout: float) -> ClientResponse:
    """Run `kaggle competitions` with `arguments`, for at most `timeout` seconds."""
    environment = {name: value for name, value in os.environ.items() if name not in _VERBOSITY_VARIABLES}
    # -P keeps the launcher's directory out of sys.path, where its modules could shadow the client's imports.
    command = [sys.executable, "-P", "-u", _LAUNCHER, "kaggle", "--no-warn", "competitions", *arguments]
    exit_code: int | None
    try:
        process = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout
        )
        stdout, stderr, exit_code = process.stdout, process.stderr, process.returncode
    except subprocess.TimeoutExpired as error:
        stdout, stderr, exit_code = error.stdout or b"", error.stderr or b"", None
    return ClientResponse(stdout.decode(errors="replace"), stderr.decode(errors="replace"), exit_code)


def _redact_secrets(text: str) -> str:
    for secret in filter(None, map(os.environ.get, _SECRET_VARIABLES)):
        text = text.replace(secret, "***")
    return re.sub(r"(?i)(\?\S*=|\bbearer |\bbasic )\S+", "***", text)  # a signed URL is a credential too
