/* Writes the lines that put a proxy in front of a service. */
#include "cli/service/proxy.h"

#include <ctype.h>

#include "cli/common/template.h"
#include "cli/host/account.h"
#include "cli/templates.h"

enum {
        DOMAIN_LENGTH_MAX = 253,
        NGINX_PLAIN_NAME_MAX = 46, /* what fits its usual hash bucket of 64 bytes */
};

static const Proxy proxies[] = {
        {
                .kind = PROXY_NGINX,
                .name = "nginx",
                .groups = { "www-data", "nginx", "http" },
                .snippet = TEMPLATE_NGINX,
                .parts = { TEMPLATE_NGINX_SHARED, TEMPLATE_NGINX_SITE },
                .instructions = "# For nginx: save this as /etc/nginx/conf.d/@NAME@.conf and reload nginx.\n",
        },
        {
                .kind = PROXY_APACHE,
                .name = "apache",
                .groups = { "www-data", "apache", "http" },
                .snippet = TEMPLATE_APACHE,
                .parts = { "", TEMPLATE_APACHE_SITE },
                .instructions =
                        "# For Apache 2.4.47 or later: save this as /etc/apache2/sites-enabled/@NAME@.conf, run\n"
                        "# `a2enmod proxy_http headers` and restart Apache. On Fedora it goes into /etc/httpd/conf.d.\n",
        },
        {
                .kind = PROXY_CADDY,
                .name = "caddy",
                .groups = { "caddy", "www-data" },
                .snippet = TEMPLATE_CADDY,
                .parts = { "", TEMPLATE_CADDY_SITE },
                .instructions = "# For Caddy: add this to /etc/caddy/Caddyfile and reload Caddy.\n",
        },
};

const Proxy *proxy_find(const char *name) {
        for (size_t i = 0; i < ELEMENTS(proxies); i++)
                if (strcaseeq(name, proxies[i].name))
                        return &proxies[i];
        return NULL;
}

const char *proxy_find_group(const Proxy *proxy) {
        gid_t gid;
        if (CONFIGURED_PROXY_GROUP[0] != '\0' && group_find(CONFIGURED_PROXY_GROUP, &gid) >= 0)
                return CONFIGURED_PROXY_GROUP;
        for (const char *const *group = proxy->groups; *group; group++)
                if (group_find(*group, &gid) >= 0)
                        return *group;
        return NULL;
}

bool domain_is_valid(const char *domain) {
        const char *host = after_prefix(domain, "*.") ? domain + strlen("*.") : domain;
        for (const char *letter = host; *letter; letter++)
                if (!isalnum((unsigned char) *letter) && !strchr(".-_", *letter))
                        return false;
        return isalnum((unsigned char) host[0]) && strlen(domain) <= DOMAIN_LENGTH_MAX;
}

/* nginx does not start if it is told to listen on a kind of address that the host lacks. */
static bool host_has_ipv6(void) {
        return access("/proc/net/if_inet6", F_OK) == 0;
}

const char *proxy_site_name(const Layout *layout, const Strings *domains, size_t index) {
        if (index < domains->count)
                return domains->items[index];
        return index == 0 ? pool_printf(layout->pool, "%s.localhost", layout->name) : NULL;
}

bool nginx_needs_pattern(const char *site_name) {
        return strlen(site_name) > NGINX_PLAIN_NAME_MAX;
}

/* The snippet cannot enlarge the hash instead, because nginx refuses a second such setting. */
static const char *nginx_pattern(Pool *pool, const char *name) {
        Buffer out = { 0 };
        buffer_append_text(&out, "~^");
        for (; *name; name++)
                if (*name == '*')
                        buffer_append_text(&out, ".+");
                else if (*name == '.')
                        buffer_append_text(&out, "\\.");
                else
                        buffer_append_char(&out, (char) tolower((unsigned char) *name));
        buffer_append_char(&out, '$');
        return pool_adopt(pool, buffer_steal(&out));
}

const char *proxy_spell_name(const Proxy *proxy, const Layout *layout, const char *name) {
        if (proxy->kind == PROXY_NGINX && nginx_needs_pattern(name))
                return nginx_pattern(layout->pool, name);

        /* Without a scheme, Caddy gets a certificate. */
        if (proxy->kind == PROXY_CADDY && streq(name, proxy_site_name(layout, &(Strings){ 0 }, 0)))
                return pool_printf(layout->pool, "http://%s", name);
        return name;
}

const char *proxy_names_lines(const Proxy *proxy, Pool *pool, const Strings *names) {
        Buffer out = { 0 };
        for (size_t i = 0; i < names->count; i++) {
                const char *name = names->items[i];
                switch (proxy->kind) {
                case PROXY_NGINX:
                        buffer_printf(&out, "%s %s", i == 0 ? "server_name" : "", name);
                        break;
                case PROXY_CADDY:
                        buffer_printf(&out, "%s%s", i == 0 ? "" : ", ", name);
                        break;
                case PROXY_APACHE:
                        /* It takes a wildcard only as an alias. */
                        if (i > 0)
                                buffer_printf(&out, "\n    ServerAlias %s", name);
                        else if (name[0] == '*')
                                buffer_printf(&out, "ServerName www%s\n    ServerAlias %s", name + 1, name);
                        else
                                buffer_printf(&out, "ServerName %s", name);
                        break;
                }
        }
        return pool_adopt(pool, buffer_steal(&out));
}

const char *proxy_part(const Proxy *proxy, const Layout *layout, ProxyPart part) {
        const Placeholder values[] = { { "NAME", layout->name }, { "SOCKET", layout->socket }, { 0 } };
        return template_fill(layout->pool, proxy->parts[part], values);
}

/* Not beside the file that includes it, where the proxy may read every file by itself. */
const char *proxy_part_path(const Proxy *proxy, const Layout *layout, ProxyPart part) {
        return pool_printf(layout->pool, "%s/%s.%s%s", pool_parent(layout->pool, layout->files[FILE_CONFIG]),
                           layout->name, proxy->name, part == PROXY_PART_SHARED ? "-upstream" : "");
}

const char *proxy_snippet(const Proxy *proxy, const Layout *layout, const Strings *domains) {
        CLEANUP(strings_release) Strings names = { 0 };
        const char *name;
        for (size_t i = 0; (name = proxy_site_name(layout, domains, i)); i++)
                layout->pool->failed |= strings_add(&names, proxy_spell_name(proxy, layout, name)) < 0;

        const Placeholder values[] = {
                { "NAMES", proxy_names_lines(proxy, layout->pool, &names) },
                { "LISTEN_IPV6", host_has_ipv6() ? "\n    listen [::]:80;" : "" },
                { "SHARED", proxy_part(proxy, layout, PROXY_PART_SHARED) },
                { "SITE", proxy_part(proxy, layout, PROXY_PART_SITE) },
                { 0 },
        };
        return template_fill(layout->pool, proxy->snippet, values);
}

void proxy_write_instructions(const Proxy *proxy, const Layout *layout, const Strings *domains, Buffer *out) {
        template_expand(proxy->instructions, (Placeholder[]){ { "NAME", layout->name }, { 0 } }, out);
        if (domains->count == 0)
                buffer_printf(out, "# Then: curl http://%s/\n", proxy_site_name(layout, domains, 0));
}
