#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tymeac.h>

static int divide(tymeac_job *job, void *user_data) {
    int divisor;
    memcpy(&divisor, tymeac_job_input(job).data, sizeof divisor);
    if (divisor == 0)
        abort(); // as a vendor's library might
    int quotient = *(int *)user_data / divisor;
    return tymeac_job_reply(job, &quotient, sizeof quotient);
}

int main(void) {
    int dividend = 100, quotient;
    tymeac_scheduler *scheduler = tymeac_new(NULL);
    tymeac_add_queue(scheduler, "divide", TYMEAC_PROCESS, divide, &dividend);
    tymeac_start(scheduler);
    const tymeac_function *function = tymeac_lookup(scheduler, "divide");
    for (int divisor = -1; divisor <= 1; divisor++) {
        tymeac_request *request;
        if (tymeac_call(function, &divisor, sizeof divisor, NULL, &request) == TYMEAC_OK) {
            memcpy(&quotient, tymeac_output(request).data, sizeof quotient);
            printf("%d\n", quotient);
        } else {
            puts(tymeac_last_error()); // queue "divide": worker 1 (pid 4711) was killed by SIGABRT
        }
        tymeac_request_free(request);
    }
    tymeac_free(scheduler);
}
