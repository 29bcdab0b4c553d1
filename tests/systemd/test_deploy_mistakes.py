"""What a newcomer gets wrong in a deploy is refused, with its cause."""
import re

import pytest


@pytest.mark.parametrize("kind, page", [("--static", "index.html"), ("--php", "index.php")])
def test_a_release_that_the_service_cannot_read_does_not_go_live(reserve, container, kind, page):
    site = reserve()
    site.write(f"good/{page}", "good")
    site.write(f"closed/{page}", "closed", mode=0o600)
    site.write(f"shut/{page}", "shut")
    container.run("chmod", "700", f"{site.folder}/shut")
    site.lull("new", "--now", kind, f"{site.folder}/current")

    def refusal(folder):
        result = site.lull("deploy", folder, check=False)
        assert result.returncode == 1
        return result.stderr

    closed = f"{site.folder}/closed"
    assert f"may not read {closed}/{page}" in refusal(closed)
    assert re.search(f"(may not|cannot) enter .*{site.folder}/shut", refusal(f"{site.folder}/shut"))
    site.lull("deploy", f"{site.folder}/good")
    assert re.search(f"(may not|cannot) enter .*{site.folder}/shut", refusal(f"{site.folder}/shut"))
    assert f"may not read {closed}/{page}" in refusal(closed)
    container.write(f"/root/{site.name}/{page}", "hidden")
    assert "the sandbox hides it" in refusal(f"/root/{site.name}")
    assert "an archive goes to standard input" in refusal(f"{closed}/{page}")
    assert site.ask() == (200, "good")
    assert [finding for finding in site.doctor() if finding["level"] == "failure"
            or "--writable" in str(finding)] == []


def test_before_the_first_release_each_command_says_what_is_missing(reserve, container):
    site = reserve()
    site.lull("new", "--now", "--static", f"{site.folder}/current")
    checked = site.lull("check", check=False)
    assert checked.returncode == 1 and "no release yet" in checked.stderr
    first = site.doctor()[0]
    assert "no release yet" in str(first) and f"lull deploy {site.name} DIR" in str(first)

    # In /srv the name is also that of a folder.
    forgotten = site.lull("deploy", cwd="/srv", check=False)
    assert forgotten.returncode == 2 and f"DIR is missing after the service {site.name}" in forgotten.stderr
