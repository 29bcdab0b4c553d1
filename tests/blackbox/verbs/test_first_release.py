"""`lull new` before there is any code. tests/systemd/test_piped.py goes on from there."""
import pytest

from harness import run_lull


def new(folder, *app):
    (folder / "root").mkdir()
    return run_lull("new", "shop", "--root", "root", "--proxy-group", "root", *app, cwd=folder)


@pytest.mark.parametrize("app, line", [
    ("--static {link}/dist", "Root={link}/dist"),
    ("--php {link}", "Fallback=/index.php"),
    ("--cgi {link}/run.cgi", "WorkingDirectory={link}"),
    ("--chdir {link} -- venv/bin/gunicorn a:app", "ExecStart={link}/venv/bin/gunicorn a:app"),
    ("-- {link}/server", "ExecStart={link}/server"),
])
def test_a_path_through_a_missing_current_is_left_to_the_first_deploy(folder, app, line):
    link = folder / "shop/current"
    result = new(folder, *app.format(link=link).split())
    assert result.returncode == 0 and "| sudo lull deploy shop -" in result.stdout, result.stderr
    config = next((folder / "root").glob("**/lull/shop.conf")).read_text().splitlines()
    assert {f"ReleaseLink={link}", line.format(link=link)} <= set(config)


@pytest.mark.parametrize("path", ["shop/live", "current/missing", "broken/current"])
def test_any_other_missing_folder_is_refused_with_that_way_out(folder, path):
    (folder / "current").mkdir()
    (folder / "broken").mkdir()
    (folder / "broken/current").symlink_to("gone")
    result = new(folder, "--static", folder / path)
    assert result.returncode == 1 and "such as /srv/shop/current" in result.stderr
