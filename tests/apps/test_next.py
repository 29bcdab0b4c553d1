"""Next.js, from its makers' npm package: a production build with a page and an API route."""
from harness.software import node, npm


def test_next(install, live_a_day):
    modules = npm("next", ["next@16", "react@19", "react-dom@19"])
    site = install("blog", "Next.js", folders={"/opt/node": node(), "/opt/next": modules}, prepare="""
        cp -r $SITES/next /srv/blog; cd /srv/blog; cp -a /opt/next/node_modules .
        PATH=/opt/node/bin:$PATH NEXT_TELEMETRY_DISABLED=1 npm run build""")
    assert site.post("/api/note", "buy milk", {"Content-Type": "text/plain"}).status == 201

    def read():
        answer = site.get("/")
        assert "<p>buy milk</p>" in answer.text, answer

    live_a_day(site, read)
