/* The forms in which a drill shows itself. */
#pragma once

#include "cli/drill/verdict.h"

/* One line on stderr that overwrites itself, if stderr is a terminal. */
void progress_show(const DrillOptions *options, Record *record, const char *activity);
void progress_erase(void);

void summary_print(const Verdict *verdict);
void json_report_write(const Verdict *verdict, Buffer *out);

/* One HTML page without scripts that loads nothing else. */
void page_write(const Verdict *verdict, Buffer *out);
