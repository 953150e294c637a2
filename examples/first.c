#include <stdio.h>
#include <stdlib.h>
#include <tymeac.h>

static int echo(tymeac_job *job, void *user_data) {
    (void)user_data;
    tymeac_bytes input = tymeac_job_input(job);
    if (input.data[0] == '!')
        abort(); // as a vendor's library might
    return tymeac_job_reply(job, input.data, input.len);
}

int main(void) {
    tymeac_scheduler *scheduler = tymeac_new(NULL);
    tymeac_add_queue(scheduler, "echo", TYMEAC_PROCESS, echo, NULL);
    tymeac_start(scheduler);
    for (const char *letter = "a!b"; *letter; letter++) {
        tymeac_request *request;
        if (tymeac_call(tymeac_lookup(scheduler, "echo"), letter, 1, NULL, &request) == TYMEAC_OK)
            printf("%c\n", tymeac_output(request).data[0]);
        else
            puts(tymeac_last_error()); // queue "echo": worker 1 (pid 4711) was killed by SIGABRT
        tymeac_request_free(request);
    }
    tymeac_free(scheduler);
}
