"""Tomcat, from Debian, on the JVM: a file that is put through its own WebDAV servlet."""
WEB_XML = """<web-app xmlns="https://jakarta.ee/xml/ns/jakartaee" version="6.0">
  <servlet>
    <servlet-name>dav</servlet-name>
    <servlet-class>org.apache.catalina.servlets.WebdavServlet</servlet-class>
    <init-param><param-name>readonly</param-name><param-value>false</param-value></init-param>
  </servlet>
  <servlet-mapping><servlet-name>dav</servlet-name><url-pattern>/*</url-pattern></servlet-mapping>
</web-app>"""


def test_tomcat(install, live_a_day):
    site = install("files", "Tomcat", packages=["tomcat10-user", "default-jre-headless"],
                   prepare=f"mkdir -p dav/WEB-INF; echo '{WEB_XML}' >dav/WEB-INF/web.xml")
    assert site.request("PUT", "/dav/list.txt", body="buy milk").status == 201

    def read():
        answer = site.get("/dav/list.txt")
        assert answer.text == "buy milk", answer

    live_a_day(site, read)
