/* Chooses a site's server by its .htaccess files, the flag, and what is installed. */
#include "cli/site/site.h"

#include "base/filesystem.h"
#include "cli/common/terminal.h"
#include "cli/host/readable.h"
#include "cli/host/untrusted.h"
#include "cli/site/programs.h"

typedef struct Visit {
        Site *site;
        Pool *pool;
        const SiteRequest *request;
        Error *error;
} Visit;

bool site_has_content_folder(const char *folder) {
        return streq(folder, PACKAGED_WORDPRESS) && folder_check(PACKAGED_WORDPRESS_CONTENT) == 0;
}

static int scan_all(const void *userdata) {
        const Visit *visit = userdata;
        const SiteRequest *request = visit->request;
        int r = site_scan(&visit->site->root, visit->pool, request->folder, visit->error);
        if (r >= 0 && request->is_php && site_has_content_folder(request->folder))
                r = site_scan(&visit->site->content, visit->pool, PACKAGED_WORDPRESS_CONTENT, visit->error);
        return r;
}

/* A site that the account may not read yet is often about to be opened to it. */
static Account choose_reader(Pool *pool, const SiteRequest *request) {
        Account reader = *request->account;
        gid_t web_group;
        if (request->has_readable && group_find(WEB_ACCOUNT, &web_group) >= 0)
                account_add_group(&reader, web_group);

        Error unused;
        CLEANUP(place_close) Place place = PLACE_CLOSED;
        if (!account_may(&reader, request->folder, R_OK | X_OK) &&
            place_find(&place, request->folder, &unused) >= 0 && place.account.uid != 0)
                (void) account_find(pool, user_name(pool, place.account.uid), &reader, &unused);
        return reader;
}

static int scan_as_reader(const Visit *visit) {
        if (!visit->request->account || geteuid() != 0)
                return scan_all(visit);
        Account reader = choose_reader(visit->pool, visit->request);
        return account_act(&reader, scan_all, visit);
}

static int serve_without_apache(const Site *site, const Error *lack, Error *error) {
        const char *rules = site->root.root_rules ? site->root.root_rules : site->content.root_rules;
        if (rules)
                return error_set(error, -ENOTSUP,
                                 "%s has rules for the whole site that only Apache can follow.\n%s\n"
                                 "Or give --htaccess ignore, which also serves whatever they guard.",
                                 rules, lack->text);

        if (site->root.closed || site->content.closed)
                report_warning("only Apache can follow these rules, so their folders are closed:%s%s\n%s\n"
                               "Or give --htaccess ignore, which also serves whatever they guard.",
                               site->root.closed ? site->root.closed : "",
                               site->content.closed ? site->content.closed : "", lack->text);
        return 0;
}

int site_decide(Site *site, Pool *pool, const SiteRequest *request, Error *error) {
        site_release(site);
        Visit visit = { site, pool, request, error };
        int r = scan_as_reader(&visit);
        if (r < 0)
                return error_set(error, r, "cannot look through %s: %m", request->folder);

        if (site->root.lost_guards && !request->htaccess)
                return error_set(
                        error, -ENOTSUP,
                        "%s.\nTo serve it without those guards, give --htaccess apache or ignore, and put "
                        "Deny= or FileAccess= lines in their place.",
                        site->root.lost_guards);
        if (site->root.lost_guards)
                report_warning("%s, so those guards have no effect", site->root.lost_guards);

        bool insists = request->htaccess && streq(request->htaccess, "apache");
        if (!insists && (request->htaccess || (!site->root.needs_apache && !site->content.needs_apache)))
                return 0;

        char *program = NULL;
        Error lack;
        r = apache_locate(request->is_php, request->under_selinux, &program, &lack);
        if (r < 0 && insists)
                return error_set(error, r, "--htaccess apache cannot be followed here.\n%s", lack.text);
        if (r < 0)
                return serve_without_apache(site, &lack, error);
        site->apache = pool_adopt(pool, program);
        if (site->root.admits_by_address)
                report_warning("%s admits only some addresses to the site, and other visitors get 403.\n"
                               "To publish the site, change that file and run `lull reload`.",
                               site->root.package_config);
        return pool_error(pool, error);
}

void site_release(Site *site) {
        site_scan_release(&site->root);
        site_scan_release(&site->content);
        *site = (Site){ 0 };
}
