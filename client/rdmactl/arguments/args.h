/* SPDX-License-Identifier: MIT */
/* The words of a command line, read against a record of the options that a command has. */
#pragma once

#include "client/rdmactl/session/session.h"

struct syntax {
    const char *command; /* "qp create" */
    const char *summary;
    json_object *record;       /* the options, as a struct's schema */
    const char *positional[3]; /* the fields that bare words fill, in order; NULL-terminated */
    /* Adds the options that it takes from the schema to the record. May be NULL. */
    void (*add_options)(json_object *record);
};

struct global_option {
    const char *name;
    const char *value; /* its placeholder, or NULL for a switch */
    const char *description;
    int (*set)(struct session *session, char ***words);
    const char *letter; /* "-H", or NULL */
};

/* Ends with a NULL name. */
extern const struct global_option global_options[];

/* The global option that a word of the command line is, or NULL. */
const struct global_option *args_find_global(const char *word);

/*
 * Takes the global options that *words starts with, and stops at anything else. The functions here
 * return an exit status.
 */
int args_parse_globals(struct session *session, char ***words);

/* Whether words hold --help or -h. */
bool args_want_help(char **words);

/* Adds the words to params. Global options may be among them, unless the command has the name. */
int args_parse(struct session *session, const struct syntax *syntax, char **words,
               json_object *params);

int args_check_required(const struct syntax *syntax, json_object *params);

bool args_is_positional(const struct syntax *syntax, const char *name);

/* A new string: "ID" or "--send-cq". */
char *args_spelling(const struct syntax *syntax, const char *name);
