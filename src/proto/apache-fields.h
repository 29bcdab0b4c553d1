/* The fields that lull and its own Apache send each other. Neither clients nor scripts get to see them. */
#pragma once

#define APACHE_FIELD_PREFIX "Lull-"

/* In a request. The key is a secret, without which Apache refuses whoever else can reach its port. */
#define APACHE_KEY_FIELD APACHE_FIELD_PREFIX "Key"
#define APACHE_ADDRESS_FIELD APACHE_FIELD_PREFIX "Address"
#define APACHE_SCHEME_FIELD APACHE_FIELD_PREFIX "Scheme"

/* In a reply: the path, percent-encoded, that Apache has answered with after all rewriting. */
#define APACHE_PATH_FIELD APACHE_FIELD_PREFIX "Path"

/* What the config that lull writes and its module both know of PHP. The name is defined if PHP is loaded. */
#define APACHE_PHP_DEFINE "LULL_PHP"
#define APACHE_PHP_HANDLER "application/x-httpd-php"
#define APACHE_PHP_FILES "\\.ph(?:ar|p|tml)$"
