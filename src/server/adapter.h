/* libmicrohttpd's callbacks for a request. */
#pragma once

#include <microhttpd.h>

void *adapter_on_target(void *userdata, const char *target, struct MHD_Connection *mhd);

enum MHD_Result adapter_on_request(void *userdata, struct MHD_Connection *mhd, const char *url,
                                   const char *method, const char *version, const char *data, size_t *size,
                                   void **context);

void adapter_on_completed(void *userdata, struct MHD_Connection *mhd, void **context,
                          enum MHD_RequestTerminationCode code);
