// Calls the functions of the servers of a name, given a URL and that name, and prints the outcomes.

#include <stdio.h>

#include <tymeac.h>

static void call(tymeac_scheduler *scheduler, const char *function) {
    tymeac_request *request;
    tymeac_status status = tymeac_call(tymeac_lookup(scheduler, function), "21", 2, NULL, &request);
    tymeac_bytes output = tymeac_output(request);
    printf("%s %s ", function, tymeac_status_name(status));
    if (status == TYMEAC_OK)
        printf("%.*s\n", (int)output.len, output.data);
    else
        printf("%d\n", tymeac_error_signal(request));
    tymeac_request_free(request);
}

int main(int count, char **arguments) {
    static const char *const names[] = {"double", "crash", "missing", "audit", "version"};
    tymeac_scheduler *scheduler = tymeac_new(NULL);
    for (int i = 0; i < 5 && count == 3; i++) {
        char target[300];
        snprintf(target, sizeof target, "%s.%s", arguments[2], names[i]);
        tymeac_add_remote_queue(scheduler, names[i], arguments[1], target);
    }
    tymeac_add_function(scheduler, "audited", names, 2);
    tymeac_set(scheduler, "audited", "agent", "audit");
    tymeac_set(scheduler, "version", "durable", "true");
    if (tymeac_start(scheduler) != TYMEAC_OK)
        return 1;
    for (int i = 0; i < 3; i++)
        call(scheduler, names[i]);
    call(scheduler, "audited");
    tymeac_status status = tymeac_post(tymeac_lookup(scheduler, "version"), NULL, 0, NULL);
    printf("post %s\n", tymeac_status_name(status));
    tymeac_free(scheduler);
}
