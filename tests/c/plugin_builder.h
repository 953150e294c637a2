// Builds the plugins of tests/plugins for a case, as their header says to.

#ifndef PLUGIN_BUILDER_H
#define PLUGIN_BUILDER_H

#include "harness.h"

// The one file that a case builds, in a folder that goes when the case has passed.
const char *plugin_path(void);
// Writes over that file. `arguments` are source files and options, as in "versioned.c -DVERSION=2".
void build_plugin(const char *arguments);
// Adds a queue for a symbol of that file, with one worker at most unless the options say otherwise.
const tymeac_function *add_plugin(const char *name, const char *symbol, const char *options);

#define CHECK_REPLY(function, input, expected) check_reply(HERE, function, input, expected)
void check_reply(const char *place, const tymeac_function *, const char *input,
                 const char *expected);
// The value of a counter of the common storage.
int64_t counter(const char *key);

#endif
