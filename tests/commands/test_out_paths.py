"""An --out that runs through a file."""

import pytest


@pytest.mark.parametrize("below", ["", "a", "a/b"])
@pytest.mark.parametrize("command", ["init", "simulate", "predict"])
def test_the_file_in_the_way_is_named(cli, tmp_path, command, below):
    text = "site,x,y\n" + "".join(f"{'abc'[n % 3]},{n / 7},{n % 11 / 3}\n" for n in range(150))
    (table := tmp_path / "t.csv").write_text(text)
    simulate = "simulate", table, "--site-column", "site", "--target", "y", "--out"
    arguments = {
        "init": ("init", table, "--target", "y", "--out", table / below),
        "simulate": (*simulate, table / below),
        "predict": ("predict", tmp_path / "model", table, "--out", table / below / "p.csv"),
    }
    if command == "predict":
        cli(*simulate, tmp_path / "model")
    said = cli(*arguments[command], code=1)
    assert f"{table}: it is a file, and a folder is needed there" in said.err
    assert table.read_text() == text
