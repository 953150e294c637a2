// Queues whose input is the address of a function to run. A forked worker has it at the same one.

#include "harness.h"

const tymeac_function *front;

int run_script(tymeac_job *job, void *user_data) {
    (void)user_data;
    script *run;
    CHECK_EQUAL(tymeac_job_input(job).len, sizeof run);
    memcpy(&run, tymeac_job_input(job).data, sizeof run);
    run(job);
    return 0;
}

void start_with_front(const char *front_options, const char *work_options) {
    front = add_queue("front", run_script, NULL, front_options);
    start(work_options);
}

tymeac_request *submit_script(const tymeac_function *function, script *run) {
    tymeac_request *request;
    CHECK_OK(tymeac_submit(function, &run, sizeof run, NULL, &request));
    return request;
}

tymeac_status call_script(const tymeac_function *function, script *run) {
    tymeac_call_options options = with_timeout(PATIENCE_MS);
    return tymeac_call(function, &run, sizeof run, &options, NULL);
}

void run_in_host_and_handler(script *run) {
    start_with_front("", "");
    run(NULL);
    CHECK_OK(call_script(front, run));
}

void do_nothing(tymeac_job *job) { (void)job; }
