"""A PHP site as it is unpacked, in the real sandbox."""


def site_findings(site):
    return [finding for finding in site.doctor() if finding["check"] == "site"]


def test_doctor_names_what_can_be_fetched(reserve):
    site = reserve()
    site.write("sapi.php", "<?php echo PHP_SAPI;")
    site.write("data/wiki.sqlite", "rows")
    site.write("data/.htaccess", "Require all denied")
    site.lull("new", "--now", "--php", site.folder)
    assert site.get("/sapi.php").text == "fpm-fcgi"
    assert site.get("/data/wiki.sqlite").status == 404
    assert site.doctor() == []

    site.write("logs/.htaccess", "Deny from all")
    site.write("logs/today", "lines")
    private = ["all.sql.gz", "lib/db.inc", "notes.bak", "store"]
    for name in [*private, "config.php.bak"]:
        site.write(name, "SQLite format 3\0")
    (found,) = site_findings(site)
    assert [line.split(":")[0] for line in found["message"].split("\n")[1:]] == [f"/{n}" for n in private]
    assert site.get("/logs/today").status == 404
