/* Keeps the query and the cookies from libmicrohttpd's parsers.
 *
 * The library parses both into its pool. lull uses neither, and a few hundred would fill the pool, after
 * which the client gets no answer or a false one. No option turns that off. */
#include "http/connection.h"

/* Told from a client's field by its address. */
static const char decoy_name[] = "Cookie";

#define NAME_LENGTH (sizeof(decoy_name) - 1)
#define HIDDEN ':' /* no field's name can start with it */

/* The connections between their request line and the end of their head. */
static List reading = { &reading, &reading };

void parsers_begin(Connection *connection, const char *target) {
        /* Undocumented: it parses the first Cookie field first, and up to version 1.0.1 no other. So a decoy
         * is put before the client's. Its value is the request line's last character: version 1.0 takes the
         * last value for the end of the head, and 0.9.75 reads the byte before an empty one. */
        const char *version = target + strlen(target) + 1;
        (void) MHD_set_connection_value(connection->mhd, MHD_HEADER_KIND, decoy_name,
                                        version + strlen(version) - 1);
        list_append(&reading, &connection->reading_link);

        /* Undocumented: it parses the arguments after it has shown the target, and from this very text. */
        char *query = strchr(target, '?');
        if (query)
                query[1] = '\0';
}

void parsers_end(Connection *connection) {
        list_remove(&connection->reading_link);
}

/* The first letter waits where the colon was. */
static enum MHD_Result hide_cookie(void *userdata, enum MHD_ValueKind kind, const char *name,
                                   const char *value) {
        if (name != decoy_name && strcaseeq(name, decoy_name)) {
                char *text = (char *) name;
                text[NAME_LENGTH] = text[0];
                text[0] = HIDDEN;
        }
        return MHD_YES;
}

/* Undocumented: later versions parse every Cookie field, but complain of the decoy before they come to the
 * client's. They do not say which connection they mean, but only its head is whole and not yet seen. */
void parsers_hide_cookies(void) {
        LIST_FOREACH (Connection, connection, &reading, reading_link) {
                if (!MHD_get_connection_info(connection->mhd, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE))
                        continue;
                MHD_get_connection_values(connection->mhd, MHD_HEADER_KIND, hide_cookie, NULL);
                parsers_end(connection);
        }
}

bool parsers_restore_field(const char *name, size_t length) {
        if (length == NAME_LENGTH && name[0] == HIDDEN) {
                char *text = (char *) name;
                text[0] = text[NAME_LENGTH];
                text[NAME_LENGTH] = '\0';
        }
        return name != decoy_name;
}
