/* Shell operators in commands. No shell runs a command, so an operator would reach the program as an
 * argument, and half of what was meant would never happen.
 *
 * A config that has one still loads, so that a stored service serves on. The word is marked instead, and
 * whoever is about to accept or run the command asks for the mark. */
#pragma once

#include "config/keys.h"

/* Appends the form in which a command keeps a word. `source` is that word as it stands in the file. */
void command_word_store(const char *word, const char *source, size_t source_length, Buffer *stored);

/* A stored word without its mark. */
const char *command_word_text(const char *stored);

/* Appends a stored word so that it is read back the same, with or without its mark. */
void command_word_write(const char *stored, Buffer *out);

/* Appends any text as a word that is an argument and never an operator. */
void command_word_write_plain(const char *word, Buffer *out);

/* Fails with -EINVAL if the key holds a command with an unquoted operator. The error starts with "Key=". */
int key_check_commands(const Key *key, const void *settings, Error *error);

/* The same for all keys of one job, or of every app and job. The error starts with the section. */
int job_check_command(const JobConfig *job, Error *error);
int config_check_commands(const Config *config, Error *error);

/* Whether each operator of the other's command is an argument in this one's, at the same place. */
bool job_quotes_operators_of(const JobConfig *job, const JobConfig *other);

/* The same for the words after -- on a command line, whose quotes the user's shell has removed. */
int arguments_check_operators(char *const *arguments, Error *error);
