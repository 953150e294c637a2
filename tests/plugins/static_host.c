// A program for the static library. It prints what `echo` of the plugin that it is given replies
// under each isolation.

#include <stdio.h>

#include <tymeac.h>

int main(int argc, char **argv) {
    tymeac_scheduler *scheduler = tymeac_new(NULL);
    tymeac_add_plugin_queue(scheduler, "thread", TYMEAC_THREAD, argv[argc - 1], "echo");
    tymeac_start(scheduler);
    if (tymeac_add_plugin_queue(scheduler, "process", TYMEAC_PROCESS, argv[argc - 1], "echo"))
        puts(tymeac_last_error());
    for (const char **name = (const char *[]){"thread", "process", NULL}; *name; name++) {
        tymeac_request *request;
        if (tymeac_call(tymeac_lookup(scheduler, *name), "echoed", 7, NULL, &request) == TYMEAC_OK)
            printf("%s %s\n", *name, tymeac_output(request).data);
        else
            puts(tymeac_last_error());
        tymeac_request_free(request);
    }
    tymeac_free(scheduler);
    return 0;
}
