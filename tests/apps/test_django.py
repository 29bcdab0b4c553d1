"""Django on gunicorn with PostgreSQL, all from Debian: a secret, a migration and a nightly job."""
DATABASE = "postgresql@15-main.service"


def test_django(install, live_a_day):
    site = install("shop", "Django with PostgreSQL", prepare="cp -r $SITES/django /srv/shop",
                   packages=["python3-django", "python3-psycopg2", "gunicorn", "postgresql"])
    assert site.post("/notes", "buy milk").status == 201
    assert site.post("/expired-session").status == 201

    def read():
        assert site.get("/notes").json() == {"notes": ["buy milk"]}

    def asleep():
        site.container.wait_for_state(DATABASE, "inactive")
        assert site.container.show("shop.job.sessions.timer", "ActiveState") == "active"
        site.lull("job", "sessions")
        assert site.show("ActiveState") == "inactive"
        site.container.wait_for_state(DATABASE, "inactive")

    assert site.get("/sessions").json() == {"count": 1}
    live_a_day(site, read, asleep)
    assert site.get("/sessions").json() == {"count": 0}
    assert site.container.run("grep", "-rl", "SECRET_KEY=", "/etc", "/run/lull", user="nobody",
                              check=False).stdout == ""
