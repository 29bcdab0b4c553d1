/* The program that runs a site of --php. */
#pragma once

#include "base/error.h"

/* Gives the path of php-fpm if there is one, else of php-cgi, for free(). */
int php_locate(char **path, Error *error);
