/* The two forms of `lull history`'s output. */
#pragma once

#include "cli/history/causes.h"

typedef struct HistoryReport {
        const char *name, *config_path;
        bool user;
        History history;
        Causes causes;
} HistoryReport;

void history_write_text(const HistoryReport *report, Buffer *out);
void history_write_json(const HistoryReport *report, Buffer *out);
