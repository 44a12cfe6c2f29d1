"""The command line: parses arguments and prints results.

Each command imports its dependencies when it runs, so that `--help` starts quickly.
"""

import sys

import typer

from hmrec.cli import data, experiments, gpu, insight, kaggle, look, results, split, tag
from hmrec.errors import UserError

app = typer.Typer(
    help="A recommender for Kaggle's H&M Personalized Fashion Recommendations.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command_group in (experiments, results, insight, tag, look, split, data, kaggle, gpu):
    app.add_typer(command_group.app)


@app.callback()
def _configure_process() -> None:
    from hmrec.runtime.memory import configure_single_heap
    from hmrec.runtime.progress import configure_cli_logging

    configure_single_heap()
    configure_cli_logging()


def main() -> None:
    """Run the command in `sys.argv`. An error that the user can fix is printed without a traceback."""
    try:
        app(prog_name="hmrec")
    except (UserError, OSError) as error:
        sys.exit(f"hmrec: {UserError(error)}")
    except MemoryError:
        sys.exit("hmrec: Out of memory. Finished stages are cached; `--sample 0.1` needs less.")
    except Exception as error:
        if "(os error" not in str(error):  # polars reports a full disk under a Parquet file as a ComputeError
            raise
        sys.exit(f"hmrec: {str(error).rpartition('IO error: ')[2]}")
