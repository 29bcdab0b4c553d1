"""Verdaccio, from its makers' npm package: an account, and a package that npm publishes."""
import json

from harness.software import node, npm


def test_verdaccio(install, live_a_day):
    folders = {"/opt/node": node(), "/opt/verdaccio": npm("verdaccio", ["verdaccio@6"])}
    site = install("npm", "Verdaccio", folders=folders)
    account = site.request("PUT", "/-/user/org.couchdb.user:ann", {"Content-Type": "application/json"},
                           json.dumps({"name": "ann", "password": "sesame"}))
    site.container.shell(f"""
        echo 127.0.0.1 {site.domain} >>/etc/hosts; mkdir notes; cd notes
        echo '{{"name": "notes", "version": "1.2.3"}}' >package.json
        PATH=/opt/node/bin:$PATH npm publish --registry http://{site.domain} --no-update-notifier \
            --//{site.domain}/:_authToken={account.json()["token"]}""")

    def read():
        assert site.get("/notes").json()["dist-tags"] == {"latest": "1.2.3"}

    live_a_day(site, read)
