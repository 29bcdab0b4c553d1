"""Fossil, from Debian, whose server forks for each request: a commit that its own client pushes."""


def test_fossil(install, live_a_day):
    site = install("code", "Fossil", packages=["fossil"])
    site.lull("exec", "--", "fossil", "user", "password", "ann", "sesame", "-R", "code.fossil")
    site.container.shell(f"""
        echo 127.0.0.1 {site.domain} >>/etc/hosts; export USER=ann; mkdir work; cd work
        fossil clone --save-http-password --no-open http://ann:sesame@{site.domain}/ ../clone.fossil <<<y
        fossil open ../clone.fossil; echo buy milk >list; fossil add list; fossil commit -m 'Start a list'""")

    def read():
        answer = site.get("/doc/trunk/list")
        assert answer.text == "buy milk\n", answer

    live_a_day(site, read)
