/* The checks of `lull doctor`. Each adds at least one finding, and may rely on those before it. */
#pragma once

#include "cli/doctor/properties.h"

/* units.c. The first reports a failure and returns false if there are no units to examine. */
bool exam_read_units(Exam *exam);
void check_units(Exam *exam);
void check_limits(Exam *exam);
void check_edits(Exam *exam);

/* path.c */
void check_placement(Exam *exam);
void check_folders(Exam *exam);
void check_socket(Exam *exam);

/* proxy.c. The first sets the client: the given user, or with NULL the proxy's. */
int exam_choose_client(Exam *exam, const char *user, Error *error);
void check_proxy(Exam *exam);

/* config.c */
void check_config(Exam *exam);
void check_files(Exam *exam);
void check_allowed(Exam *exam);

/* request.c */
void check_listener(Exam *exam);
void check_request(Exam *exam);

void check_release(Exam *exam);
void check_data(Exam *exam);
void check_app(Exam *exam);
void check_nap(Exam *exam);
void check_labels(Exam *exam);
void check_denials(Exam *exam);
void check_exposure(Exam *exam);
void check_site(Exam *exam);
void check_network(Exam *exam);
