/* Finds the name in a User-Agent. */
#include "cli/history/agents.h"

#include "apps/wake-log.h"

#define COMPATIBLE "compatible; "

static bool is_name_byte(char byte) {
        return is_alphanumeric(byte) || is_one_of(byte, "-_");
}

static Slice name_at(const char *text) {
        size_t length = 0;
        while (is_name_byte(text[length]))
                length++;
        return (Slice){ text, length };
}

static bool names_a_robot(Slice name) {
        static const char *const words[] = { "bot",      "check",   "crawl",   "feed",  "fetch",
                                             "headless", "monitor", "preview", "probe", "rss",
                                             "scan",     "slurp",   "spider",  "uptime" };
        /* A make of phones. */
        if (strncasecmp(name.data, "CUBOT", strlen("CUBOT")) == 0 || slice_is(name, "ubot"))
                return false;
        for (size_t i = 0; i < ELEMENTS(words); i++) {
                size_t length = strlen(words[i]);
                for (size_t at = 0; name.size > length && at + length <= name.size; at++)
                        if (strncasecmp(name.data + at, words[i], length) == 0)
                                return true;
        }
        return false;
}

/* The first such name, or an empty one. */
static Slice find_robot(const char *agent) {
        while (*agent) {
                Slice name = name_at(agent);
                if (names_a_robot(name))
                        return name;
                agent += MAX(name.size, 1);
        }
        return slice_of("");
}

/* Beside fnmatch(3)'s own characters, those that a list takes for a slip. */
static void append_literal(Buffer *pattern, Slice text) {
        for (size_t i = 0; i < text.size; i++)
                buffer_printf(pattern,
                              is_one_of(text.data[i], "*?[,#") || (i == 0 && text.data[i] == ';') ? "[%c]"
                                                                                                  : "%c",
                              text.data[i]);
}

static void describe(Buffer *name, Buffer *pattern, const char *before, Slice text, const char *after) {
        buffer_append(name, text.data, text.size);
        buffer_append_text(pattern, before);
        append_literal(pattern, text);
        buffer_append_text(pattern, after);
}

AgentKind agent_classify(const char *agent, Buffer *name, Buffer *pattern) {
        Slice robot = find_robot(agent);
        bool has_address = strstr(agent, "http://") || strstr(agent, "https://");
        AgentKind kind = robot.size > 0 || has_address ? AGENT_CRAWLER : AGENT_PROGRAM;
        const char *rest = strlen(agent) >= WAKE_AGENT_MAX ? "*" : "";

        if (strncasecmp(agent, "Mozilla", strlen("Mozilla")) != 0 &&
            strncasecmp(agent, "Opera/", strlen("Opera/")) != 0) {
                Slice product = { agent, strcspn(agent, "/") };
                describe(name, pattern, "", product, agent[product.size] ? "/*" : rest);
                return kind;
        }

        /* Nearly every crawler poses as a browser first. */
        const char *compatible = strstr(agent, COMPATIBLE);
        Slice guest = name_at(compatible ? compatible + strlen(COMPATIBLE) : "");
        if (robot.size > 0) {
                describe(name, pattern, "*", robot, "*");
        } else if (guest.size > strlen("MSIE")) {
                describe(name, pattern, "*" COMPATIBLE, guest, "*");
                kind = AGENT_CRAWLER;
        } else if (has_address || !strchr(agent, '(')) {
                describe(name, pattern, "", slice_of(agent), rest);
        } else
                kind = AGENT_BROWSER;
        return kind;
}
