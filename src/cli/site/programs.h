/* Finds the programs that serve a site. The paths are for free(). */
#pragma once

#include "base/error.h"

/* php-fpm, else php-cgi. */
int php_locate(char **path, Error *error);

/* Fails unless Apache can run here, with PHP if that is wanted. The error then says what to do. */
int apache_locate(bool with_php, bool under_selinux, char **path, Error *error);
