// A deferred job that waits for a request through a callback.

#include "harness.h"

static void finish_alike(tymeac_request *request, void *job) {
    CHECK_OK(tymeac_job_finish(job, tymeac_wait(request, 0)));
    tymeac_request_free(request);
}

// With an input it waits for a notification, and otherwise for a request to its own queue.
static int defer_and_wait(tymeac_job *job, void *user_data) {
    (void)user_data;
    tymeac_request *request;
    if (tymeac_job_input(job).len > 0)
        CHECK_OK(tymeac_wait_for(scheduler, "never", NULL, &request));
    else
        CHECK_OK(tymeac_submit(work, NULL, 0, NULL, &request));
    tymeac_job *deferred = tymeac_job_defer(job);
    CHECK_STATUS(tymeac_job_reply(job, "late", 4), TYMEAC_INVALID);
    CHECK_OK(tymeac_on_done(request, finish_alike, deferred));
    return 0;
}

CASE(at_max_deferred_a_wait_for_its_own_queue_is_a_deadlock) {
    declare(defer_and_wait, NULL, "max_deferred=1");
    CHECK_OK(tymeac_start(scheduler));
    tymeac_request *request;
    CHECK_OK(tymeac_submit(work, NULL, 0, NULL, &request));
    CHECK_STATUS(tymeac_wait(request, PATIENCE_MS), TYMEAC_FAILED);
    CHECK_EQUAL(tymeac_error_code(request), TYMEAC_DEADLOCK);
    tymeac_request_free(request);
}

CASE(a_shutdown_ends_its_wait_for_a_notification) {
    declare(defer_and_wait, NULL, "");
    CHECK_OK(tymeac_start(scheduler));
    tymeac_request *request;
    CHECK_OK(tymeac_submit(work, "wait", 4, NULL, &request));
    CHECK_OK(tymeac_shutdown(scheduler, PATIENCE_MS));
    CHECK_EQUAL(tymeac_error_code(request), TYMEAC_SHUTDOWN);
    FINISH(request, TYMEAC_FAILED);
}
