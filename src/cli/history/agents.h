/* Tells crawlers and other programs from browsers, by their User-Agent. */
#pragma once

#include "base/buffer.h"

typedef enum AgentKind {
        AGENT_BROWSER,
        AGENT_CRAWLER, /* or a monitor: it says so itself */
        AGENT_PROGRAM,
} AgentKind;

/* For any but a browser, appends a name for people and a pattern for NoWakeAgents=, not yet quoted. The
 * pattern matches the agent, where possible in other versions too, and no browser. */
AgentKind agent_classify(const char *agent, Buffer *name, Buffer *pattern);
