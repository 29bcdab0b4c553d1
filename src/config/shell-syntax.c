/* Tells a shell operator from an argument, and keeps that apart through printing and parsing. */
#include "config/shell-syntax.h"

#include "base/filesystem.h"
#include "config/words.h"

/* Starts a stored word that is an operator. A dollar sign of the word's own is doubled there. */
#define MARK "$:"
#define DIGITS "0123456789"

enum {
        WORD_SHOWN_MAX = 60,
};

static bool has_substitution(const char *word) {
        for (; *word; word++) {
                if (after_prefix(word, "$$"))
                        word++;
                else if (after_prefix(word, "$(") || *word == '`')
                        return true;
        }
        return false;
}

/* An option's value may have any character, as in -d; or --separator=| and in a URL's query. */
static bool may_hold_value(const char *word) {
        return strchr(word, '=') || (word[0] == '-' && word[1] != '-');
}

/* Inside a word, a single | & or ; belongs to a URL, a pattern or the like. */
static bool is_shell_syntax(const char *word) {
        if (word[0] == '\0')
                return false;
        const char *after_descriptor = word + strspn(word, DIGITS);
        if (strchr("|&;", word[0]) || *after_descriptor == '<' || *after_descriptor == '>')
                return true;
        const char *last = word + strlen(word) - 1;
        if (last > word && streq(last - 1, "&&"))
                return true;
        if (!may_hold_value(word) &&
            (strchr("|&;", *last) || strstr(word, "&&") || strstr(word, "||") || strchr(word, '>')))
                return true;
        return has_substitution(word);
}

/* Appends a word's source without its quotes, and with a harmless byte for each that is quoted or escaped. */
static void mask_quoted(const char *source, size_t length, Buffer *masked) {
        char quote = '\0';
        for (const char *end = source + length; source < end; source++) {
                if (*source == '\\') {
                        source++;
                        buffer_append_char(masked, '_');
                } else if (*source == quote) {
                        quote = '\0';
                } else if (quote) {
                        buffer_append_char(masked, '_');
                } else if (*source == '"' || *source == '\'') {
                        quote = *source;
                } else {
                        buffer_append_char(masked, *source);
                }
        }
}

void command_word_store(const char *word, const char *source, size_t source_length, Buffer *stored) {
        CLEANUP(buffer_release) Buffer masked = { 0 };
        mask_quoted(source, source_length, &masked);
        stored->failed |= masked.failed;

        if (is_shell_syntax(word) && is_shell_syntax(buffer_data(&masked)))
                buffer_append_text(stored, MARK);
        else if (after_prefix(word, MARK))
                buffer_append_char(stored, '$');
        buffer_append_text(stored, word);
}

const char *command_word_text(const char *stored) {
        const char *text = after_prefix(stored, MARK);
        return text ? text : stored;
}

void command_word_write_plain(const char *word, Buffer *out) {
        if (is_shell_syntax(word))
                word_write_quoted(word, out);
        else
                word_write(word, out);
}

void command_word_write(const char *stored, Buffer *out) {
        const char *text = after_prefix(stored, MARK);
        if (!text) {
                command_word_write_plain(stored, out);
                return;
        }
        /* Escapes in place of quotes, which would make it an argument. */
        for (; *text; text++) {
                unsigned char byte = (unsigned char) *text;
                if (byte <= ' ' || byte > '~' || strchr("\\\"'", byte))
                        buffer_printf(out, "\\x%02x", byte);
                else
                        buffer_append_char(out, *text);
        }
}

static int command_check(const Key *key, char *const *words, Error *error) {
        for (; words && *words; words++) {
                const char *text = after_prefix(*words, MARK);
                if (text)
                        return error_set(error, -EINVAL,
                                         "%s= has the shell operator %.*s, but no shell runs it; write "
                                         "%s=sh -c 'COMMAND', or put the word in quotes if it is an argument",
                                         key->name, WORD_SHOWN_MAX, text, key->name);
        }
        return 0;
}

int key_check_commands(const Key *key, const void *settings, Error *error) {
        const void *field = (const char *) settings + key->offset;
        if (key->type == &type_command)
                return command_check(key, *(char **const *) field, error);
        if (key->type != &type_commands)
                return 0;

        char **const *commands = *(char ***const *) field;
        int r = 0;
        for (size_t i = 0; i < commands_count(commands) && r >= 0; i++)
                r = command_check(key, commands[i], error);
        return r;
}

static int section_check(const SectionType *type, const char *name, const void *settings, Error *error) {
        for (size_t i = 0; i < type->n_keys; i++) {
                int r = key_check_commands(&type->keys[i], settings, error);
                if (r < 0)
                        return error_set(error, r, "[%s %s] %s", type->name, name, error->text);
        }
        return 0;
}

int job_check_command(const JobConfig *job, Error *error) {
        return section_check(&section_job, job->name, job, error);
}

bool job_quotes_operators_of(const JobConfig *job, const JobConfig *other) {
        char *const *word = job->exec_start;
        for (char *const *theirs = other->exec_start; *theirs; theirs++, word++) {
                const char *text = after_prefix(*theirs, MARK);
                if (!*word || (text && !streq(text, *word)))
                        return false;
        }
        return !*word;
}

int config_check_commands(const Config *config, Error *error) {
        int r = 0;
        for (size_t i = 0; i < config->n_apps + config->n_builders && r >= 0; i++)
                r = section_check(&section_app, config->apps[i].name, &config->apps[i], error);
        for (size_t i = 0; i < config->n_jobs && r >= 0; i++)
                r = job_check_command(&config->jobs[i], error);
        return r;
}

static bool is_listed(const char *word, const char *const *list) {
        for (; *list; list++)
                if (streq(word, *list))
                        return true;
        return false;
}

/* As in 2>&1 and >dump.sql, but not in >=1.0 or a sentence. */
static bool is_redirection_with_target(const char *word) {
        const char *sign = word[0] == '&' ? word + 1 : word + strspn(word, DIGITS);
        const char *target = sign + strspn(sign, ">");
        return target > sign && *target != '\0' && *target != '=' && !strpbrk(target, " \t\n");
}

/* `next` is the following argument, or NULL. */
static bool argument_is_operator(const char *word, const char *next) {
        static const char *const always[] = { "&&", "||", "|&", NULL };
        static const char *const between_words[] = { "|", ";", "&", "<", ">", ">>", "2>", "2>>", "&>", NULL };
        if (is_listed(word, always) || is_redirection_with_target(word))
                return true;
        if (!next)
                return streq(word, "&");
        /* No command or file starts with a dash, so this is a value, as in cut -d '|' -f 1. */
        return is_listed(word, between_words) && next[0] != '-';
}

int arguments_check_operators(char *const *arguments, Error *error) {
        if (!arguments || !arguments[0])
                return 0;

        /* A whole command line in the place of the program. */
        bool is_line = strchr(arguments[0], ' ') && strpbrk(arguments[0], "|&;<>");
        if (is_line && access(arguments[0], F_OK) < 0)
                return error_set(error, -EINVAL, "no shell runs the command; write -- sh -c 'COMMAND'");

        bool is_find = streq(filename_base(arguments[0]), "find");
        for (char *const *word = arguments; *word; word++) {
                if (is_find && streq(*word, ";"))
                        continue;
                if (argument_is_operator(*word, word[1]))
                        return error_set(error, -EINVAL,
                                         "no shell runs the command, so %.*s would be an argument of %s; "
                                         "write -- sh -c 'COMMAND'",
                                         WORD_SHOWN_MAX, *word, arguments[0]);
        }
        return 0;
}
