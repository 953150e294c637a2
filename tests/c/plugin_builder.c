// Builds plugins with the system's compiler, and asks them things.

#include "plugin_builder.h"

static char folder[] = "/tmp/tymeac-plugin-XXXXXX", path[64];

static void remove_folder(void) {
    unlink(path);
    rmdir(folder);
}

const char *plugin_path(void) {
    if (!*path) {
        CHECK(mkdtemp(folder) && atexit(remove_folder) == 0);
        snprintf(path, sizeof path, "%s/libplugin.so", folder);
    }
    return path;
}

void build_plugin(const char *arguments) {
    char *command;
    CHECK(asprintf(&command,
                   "cd \"$(dirname '%s')/../plugins\" && "
                   "cc -shared -fPIC -I../../build/prefix/include %s -o %s",
                   __FILE__, arguments, plugin_path()) > 0);
    CHECK_EQUAL(system(command), 0);
    free(command);
}

const tymeac_function *add_plugin(const char *name, const char *symbol, const char *options) {
    CHECK_OK(tymeac_add_plugin_queue(scheduler, name, isolation, plugin_path(), symbol));
    set_options(name, "max_workers=1");
    set_options(name, options);
    return tymeac_lookup(scheduler, name);
}

void check_reply(const char *place, const tymeac_function *function, const char *input,
                 const char *expected) {
    tymeac_call_options options = with_timeout(PATIENCE_MS);
    tymeac_request *request;
    check_status(place, "the call", tymeac_call(function, input, strlen(input), &options, &request),
                 TYMEAC_OK);
    tymeac_bytes output = tymeac_output(request);
    if (!output_is(request, expected, strlen(expected)))
        fail(place, "the reply is '%.*s', not '%s'", (int)output.len, output.data, expected);
    tymeac_request_free(request);
}

int64_t counter(const char *key) {
    int64_t value;
    CHECK_OK(tymeac_storage_add(scheduler, key, 0, &value));
    return value;
}
