/* Packs and parses the messages of a lease. */
#include "proto/lease.h"

static const char *const words[LEASE_WORDS] = {
        [LEASE_WITH] = "with",   [LEASE_START] = "start", [LEASE_RELEASE] = "release",
        [LEASE_STOP] = "stop",   [LEASE_KILL] = "kill",   [LEASE_RESUME] = "resume",
        [LEASE_READY] = "ready", [LEASE_DOWN] = "down",   [LEASE_ENDED] = "ended",
};

void lease_message_pack(LeaseWord word, const char *text, Buffer *packet) {
        buffer_append_text(packet, words[word]);
        if (!text)
                return;
        buffer_append_char(packet, ' ');
        buffer_append(packet, text, strnlen(text, LEASE_MESSAGE_MAX - strlen(words[word]) - 1));
}

int lease_message_parse(const char *data, size_t size, LeaseMessage *message) {
        if (size > LEASE_MESSAGE_MAX || memchr(data, '\0', size))
                return -EBADMSG;
        const char *space = memchr(data, ' ', size);
        size_t length = space ? (size_t) (space - data) : size;
        size_t text_length = space ? size - length - 1 : 0;

        for (LeaseWord word = 0; word < LEASE_WORDS; word++) {
                if (strlen(words[word]) != length || memcmp(words[word], data, length) != 0)
                        continue;
                message->word = word;
                memcpy(message->text, data + size - text_length, text_length);
                message->text[text_length] = '\0';
                return 0;
        }
        return -EBADMSG;
}
