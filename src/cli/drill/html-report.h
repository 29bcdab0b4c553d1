/* A drill's result as one HTML page, which has no scripts and loads nothing else. */
#pragma once

#include "cli/drill/report.h"

void html_report_write(const Verdict *verdict, Buffer *out);
