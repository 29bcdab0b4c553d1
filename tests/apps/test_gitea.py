"""Gitea, from conda-forge: an account, a repository, and a commit pushed with git."""
import json

from harness import wait_for
from harness.host import basic
from harness.software import conda


def test_gitea(install, live_a_day):
    site = install("git", "Gitea", packages=["git"], folders={"/opt/gitea": conda("gitea", ["gitea"])})
    password = site.container.path("/root/password").read_text().strip()
    ann = basic("ann", password) | {"Content-Type": "application/json"}
    assert site.post("/api/v1/user/repos", json.dumps({"name": "notes"}), ann).status == 201
    site.container.shell(f"""
        git init -q -b main notes; cd notes; echo buy milk >list; git add list
        git -c user.name=Ann -c user.email=ann@example.org commit -qm 'Start a list'
        git -c http.curloptResolve={site.domain}:80:127.0.0.1 \
            push -q http://ann:{password}@{site.domain}/ann/notes.git main""")

    # Gitea takes a push in through a queue.
    wait_for(lambda: not site.get("/api/v1/repos/ann/notes").json()["empty"], "the push")

    def read():
        answer = site.get("/ann/notes/raw/branch/main/list")
        assert answer.text == "buy milk\n", answer

    live_a_day(site, read)
