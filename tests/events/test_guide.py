import json

from spark_embed import Store, write_report
from spark_embed.cli.main import main
from spark_embed.embedding import folders
from spark_embed.engine.in_process import InProcessEngine
from spark_embed.pipeline import tuning, update
from tests.events.logs import saved, walks
from tests.test_docs import commands


def test_the_guide(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for module in (update, tuning, folders):
        monkeypatch.setattr(module, "engine_for", lambda *_: InProcessEngine())
    saved(tmp_path / "log/day-1.csv", walks(200).to_csv(index=False) + "5,,\n")
    saved(tmp_path / "later/day-2.csv", walks(20, seed=1, first=200))
    for arguments in commands("docs/events.md"):
        assert main(arguments) == 0, arguments
    printed = capsys.readouterr().out
    assert "200 sequences, 1,600 events, 60 items" in printed and "1 with no item" in printed
    assert "220 sequences" in printed and "the commonest items" in printed
    assert main(["evaluate", "shop", "--next", "later", "--json", "-k", "3"]) == 0
    assert json.loads(capsys.readouterr().out)[0]["hit_rate"] > 0.4
    write_report(Store("shop"), "report.html")
    assert "co-occurrence counts, window" in (tmp_path / "report.html").read_text()
