// The function "order", whose parts each perform a task and log what they heard of the others.

#include "harness.h"

const char *const part_names[PARTS] = {"price", "stock", "ship", "audit"};
const tymeac_function *order;

static atomic_int (*outcomes_heard)[PARTS];

static tymeac_status hear(tymeac_request *part, const task *its_task) {
    if (!part)
        return TYMEAC_NOT_FOUND;
    tymeac_status status = tymeac_wait(part, 0);
    CHECK(status != TYMEAC_PENDING);
    if (status == TYMEAC_OK)
        CHECK(output_is(part, its_task, sizeof *its_task) && !tymeac_error(part));
    else
        CHECK(output_is(part, "", 0) && tymeac_error(part));
    if (status == TYMEAC_FAILED)
        CHECK_EQUAL(tymeac_error_code(part), FAILURE_CODE);
    return status;
}

static int do_part(tymeac_job *job, void *part) {
    order_form form;
    CHECK_EQUAL(tymeac_job_input(job).len, sizeof form);
    memcpy(&form, tymeac_job_input(job).data, sizeof form);
    task todo = form.tasks[(intptr_t)part];
    for (int other = 0; other < PARTS; other++)
        outcomes_heard[todo.id][other] =
            hear(tymeac_job_part(job, part_names[other]), &form.tasks[other]);
    return perform(job, todo);
}

void declare_order(const char *queue_options, const char *options) {
    outcomes_heard = shared_memory(MAX_TASKS * sizeof *outcomes_heard);
    for (intptr_t part = 0; part < PARTS; part++)
        add_queue(part_names[part], do_part, (void *)part, queue_options);
    CHECK_OK(tymeac_add_function(scheduler, "order", part_names, AUDIT));
    set_options("order", options);
    CHECK((order = tymeac_lookup(scheduler, "order")));
}

void start_order(const char *queue_options, const char *options) {
    declare_order(queue_options, options);
    CHECK_OK(tymeac_start(scheduler));
}

void ship_last(void) { CHECK_OK(tymeac_set_after(scheduler, "order", "ship", part_names, SHIP)); }

order_form form_of(int number, const task_action actions[PARTS]) {
    order_form form;
    for (int part = 0; part < PARTS; part++)
        form.tasks[part] = (task){TASK(number, part), actions[part], FAILURE_CODE};
    return form;
}

tymeac_request *submit_form(const tymeac_function *function, order_form form, int64_t timeout_ms) {
    tymeac_call_options options = with_timeout(timeout_ms);
    tymeac_request *request;
    CHECK_OK(tymeac_submit(function, &form, sizeof form, &options, &request));
    return request;
}

tymeac_request *submit_order(order_form form) { return submit_form(order, form, 0); }

tymeac_status wait_for_part(tymeac_request *request, int part) {
    return tymeac_wait(tymeac_part(request, part_names[part]), PATIENCE_MS);
}

tymeac_status heard(int id, int part) {
    CHECK(seen->runs[id]);
    return outcomes_heard[id][part];
}

void check_room(int room) {
    enum { LAST = MAX_TASKS / PARTS - 1 };
    order_form blocker = FORM(LAST, HOLD, HOLD, HOLD, HOLD);
    tymeac_call_options options = with_priority(1);
    AWAIT(statistic("in_flight") == 0);
    for (int part = 0; part < PARTS; part++) {
        const tymeac_function *queue = tymeac_lookup(scheduler, part_names[part]);
        int taken = 0;
        CHECK_OK(tymeac_post(queue, &blocker, sizeof blocker, &options));
        AWAIT(seen->runs[TASK(LAST, part)]);
        while (taken <= room && tymeac_post(queue, &blocker, sizeof blocker, &options) == TYMEAC_OK)
            taken++;
        CHECK_EQUAL(taken, room);
        release(TASK(LAST, part));
    }
}
