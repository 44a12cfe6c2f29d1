"""The commands of docs/weekly.md run, in order."""

import re
import shlex
import shutil

import polars as pl
from helpers import ROOT, TRANSACTIONS_FILE, copy_without_last_days, read_text_table, run_cli

# Experiment 002 stands in for 005, which takes too long to train. Both have article vectors.
EXPERIMENT = "002"


def test_weekly_page_commands_run(input_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy_without_last_days(input_directory, tmp_path / "input", 7)
    subscribers = read_text_table("input/customers.csv")[::2]
    subscribers.write_csv("subscribers.csv")
    articles = read_text_table("input/articles.csv")
    articles.select("article_id", quantity=pl.row_index() % 5).write_csv("stock.csv")
    page = (ROOT / "docs/weekly.md").read_text().replace("ARTICLE", articles["article_id"][0])
    outputs = {}
    for line in "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).replace("\\\n", "").splitlines():
        _, command, *arguments = shlex.split(line)
        if command == "score":
            shutil.copytree(input_directory, "input", dirs_exist_ok=True)
        renaming = ["--name", "005_blend"] if command == "run" else []
        outputs[command] = run_cli(command, *(EXPERIMENT if text == "005" else text for text in arguments), *renaming)
    namespace = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], namespace)

    first_picks, second_picks = read_text_table("week1.csv"), read_text_table("week2.csv")
    assert len(first_picks) == len(second_picks) == len(namespace["picks"]) == 6 * len(subscribers)
    assert first_picks.join(second_picks, ["customer_id", "article_id"]).is_empty()
    assert set(read_text_table("audience.csv")["customer_id"]) <= set(subscribers["customer_id"])
    assert not set(read_text_table("similar.csv")["similar_id"]) & set(articles["article_id"][::5])
    assert read_text_table(input_directory / TRANSACTIONS_FILE)["t_dat"].max() in outputs["score"]
