// A small program that uses the installed library. It is valid as C and as C++.

#include <stdio.h>
#include <stdlib.h>

#include <tymeac.h>

static int echo_or_abort(tymeac_job *job, void *user_data) {
    (void)user_data;
    tymeac_bytes input = tymeac_job_input(job);
    if (input.len == 0)
        abort();
    return tymeac_job_reply(job, input.data, input.len);
}

int main(void) {
    tymeac_scheduler *scheduler = tymeac_new(NULL);
    tymeac_add_queue(scheduler, "echo", TYMEAC_PROCESS, echo_or_abort, NULL);
    tymeac_start(scheduler);
    const tymeac_function *echo = tymeac_lookup(scheduler, "echo");
    tymeac_call_options options = TYMEAC_CALL_OPTIONS_INIT;
    puts(tymeac_status_name(tymeac_call(echo, "", 0, &options, NULL)));
    puts(tymeac_status_name(tymeac_call(echo, "hello", 5, &options, NULL)));
    tymeac_free(scheduler);
    return 0;
}
