// Running a job again after its worker has crashed.

#include "harness.h"

// Crashes in as many attempts as the task's `argument` says, after doing the task.
static int stumble(tymeac_job *job, void *user_data) {
    int code = obey(job, user_data);
    task todo;
    memcpy(&todo, tymeac_job_input(job).data, sizeof todo);
    CHECK_EQUAL(tymeac_job_attempt(job), seen->runs[todo.id]);
    if ((int)tymeac_job_attempt(job) <= todo.argument)
        _exit(9);
    return code;
}

static void start_stumbling(const char *options) {
    declare(stumble, NULL, options);
    CHECK_OK(tymeac_start(scheduler));
}

static tymeac_request *submit_crashing(int id, task_action action, int crashes) {
    return submit_with((task){id, action, crashes}, with_priority(0));
}

PROCESS_CASE(retries_keep_the_order_of_calls_and_posts_that_were_sent_ahead) {
    enum { JOBS = 3000, EVERY = 151 };
    start_stumbling("retries=2");
    for (int id = 0; id < JOBS; id++) {
        task todo = {id, RETURN, id % EVERY == 0 ? 2 : 0};
        if (id % 2)
            CHECK_OK(tymeac_post(work, &todo, sizeof todo, NULL));
        else
            tymeac_request_free(submit_with(todo, with_priority(0)));
    }
    AWAIT(statistic("in_flight") == 0);
    int started = 0;
    for (int id = 0; id < JOBS; id++) {
        started += id % EVERY == 0 ? 3 : 1;
        CHECK_EQUAL(seen->position[id], started - 1);
    }
    CHECK_EQUAL(statistic("completed"), JOBS);
    CHECK_EQUAL(statistic("retried"), started - JOBS);
}

PROCESS_CASE(the_last_crash_is_the_outcome_and_a_shutdown_waits_for_it) {
    start_stumbling("retries=4 max_workers=2");
    tymeac_request *doomed = submit_crashing(0, RETURN, 5), *lucky = submit_crashing(1, RETURN, 4);
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    CHECK_EQUAL(tymeac_error_exit_code(doomed), 9);
    FINISH(doomed, TYMEAC_WORKER_CRASH);
    FINISH(lucky, TYMEAC_OK);
    CHECK(seen->runs[0] == 5 && seen->runs[1] == 5);
}

PROCESS_CASE(a_retry_yields_to_a_higher_priority) {
    start_stumbling("retries=1");
    tymeac_request *retried = submit_crashing(0, HOLD, 1);
    AWAIT(seen->runs[0]);
    tymeac_request *urgent = submit_with((task){.id = 1}, with_priority(1));
    release(0);
    FINISH(retried, TYMEAC_OK);
    FINISH(urgent, TYMEAC_OK);
    CHECK(seen->position[1] == 1 && seen->position[0] == 2);
}

PROCESS_CASE(a_timeout_or_a_cancel_at_any_moment_ends_the_retries) {
    enum { ROUNDS = 60 };
    start_stumbling("retries=1000000");
    for (int id = 0; id < ROUNDS; id += 2) {
        tymeac_request *request =
            submit_with((task){id, RETURN, 1000000}, with_timeout(1 + id / 4));
        FINISH(request, TYMEAC_REQUEST_TIMEOUT);
        request = submit_crashing(id + 1, RETURN, 1000000);
        usleep(id * 200);
        CHECK_OK(tymeac_cancel(request, true));
        FINISH(request, TYMEAC_CANCELLED);
    }
    CHECK_OK(tymeac_shutdown(scheduler, -1));
    CHECK_EQUAL(statistic("failed"), ROUNDS);
}

PROCESS_CASE(a_part_is_tried_again_before_those_after_it_hear_of_it) {
    declare_order("retries=1", "agent=audit");
    ship_last();
    CHECK_OK(tymeac_start(scheduler));
    tymeac_request *request = submit_order(FORM(0, [STOCK] = HOLD));
    AWAIT(seen->runs[TASK(0, STOCK)]);
    CHECK(kill(seen->pid[TASK(0, STOCK)], SIGKILL) == 0);
    AWAIT(seen->runs[TASK(0, STOCK)] == 2);
    release(TASK(0, STOCK));
    FINISH(request, TYMEAC_OK);
    CHECK_STATUS(heard(TASK(0, SHIP), STOCK), TYMEAC_OK);
    CHECK_EQUAL(seen->started, PARTS + 1);
}

// Leaves a first attempt open for ever, and finishes a later one as a deferred job too.
static int defer_first_attempt(tymeac_job *job, void *user_data) {
    static tymeac_job *open_jobs[16];
    static int count;
    tymeac_job *deferred = open_jobs[count++] = tymeac_job_defer(job);
    int code = obey(deferred, user_data);
    return tymeac_job_attempt(deferred) == 1 ? 0 : tymeac_job_finish(deferred, code);
}

PROCESS_CASE(deferred_calls_and_posts_are_tried_again_with_their_inputs) {
    declare(defer_first_attempt, NULL, "retries=1");
    CHECK_OK(tymeac_start(scheduler));
    tymeac_request *request = submit(0, RETURN);
    CHECK_OK(tymeac_post(work, &(task){.id = 1}, sizeof(task), NULL));
    AWAIT(statistic("deferred") == 2);
    CHECK(kill(seen->pid[0], SIGKILL) == 0);
    CHECK_OK(tymeac_wait(request, PATIENCE_MS));
    CHECK(output_is(request, &(task){.id = 0}, sizeof(task)));
    tymeac_request_free(request);
    AWAIT(statistic("completed") == 2);
    CHECK(seen->runs[0] == 2 && seen->runs[1] == 2);
    CHECK(seen->position[0] < seen->position[1]);
}
