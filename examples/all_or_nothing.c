// An order must not take stock when its payment cannot even be queued. A function of both queues is
// admitted whole or not at all: if one has no room, the caller hears at once and neither part runs.
// That covers admission only. To undo a part after another has failed, give the function an agent.
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <tymeac.h>

static atomic_int stock_taken, cards_charged;

static void require(bool ok) {
    if (!ok) {
        fprintf(stderr, "%s\n", tymeac_last_error());
        exit(EXIT_FAILURE);
    }
}

static int take_stock(tymeac_job *job, void *user_data) {
    (void)job, (void)user_data;
    stock_taken++;
    return 0;
}

// The bank does not answer until main says so, and meanwhile the payments pile up.
static int dial_bank(tymeac_job *job, void *answering, void **state) {
    (void)state;
    return sem_wait(answering) == 0 ? 0 : tymeac_job_fail(job, "the bank does not answer");
}

static int charge(tymeac_job *job, void *user_data) {
    (void)job, (void)user_data;
    cards_charged++;
    return 0;
}

int main(void) {
    sem_t answering;
    sem_init(&answering, 0, 0);
    const char *parts[] = {"stock", "payment"};

    tymeac_scheduler *scheduler = tymeac_new(NULL);
    require(scheduler != NULL);
    require(tymeac_add_queue(scheduler, "stock", TYMEAC_THREAD, take_stock, NULL) == TYMEAC_OK);
    require(tymeac_add_queue(scheduler, "payment", TYMEAC_THREAD, charge, &answering) == TYMEAC_OK);
    require(tymeac_set_hooks(scheduler, "payment", dial_bank, NULL) == TYMEAC_OK);
    require(tymeac_set(scheduler, "payment", "capacity", "2") == TYMEAC_OK);
    require(tymeac_add_function(scheduler, "order", parts, 2) == TYMEAC_OK);
    require(tymeac_start(scheduler) == TYMEAC_OK);
    const tymeac_function *order = tymeac_lookup(scheduler, "order");

    enum { ORDERS = 3 };
    tymeac_request *requests[ORDERS]; // NULL after a refusal
    for (int i = 0; i < ORDERS; i++) {
        int number = i + 1;
        if (tymeac_submit(order, &number, sizeof number, NULL, &requests[i]) == TYMEAC_OK)
            printf("order %d accepted\n", number);
        else
            printf("order %d refused: %s\n", number, tymeac_last_error());
    }
    sem_post(&answering);

    for (int i = 0; i < ORDERS; i++) {
        if (requests[i] && tymeac_wait(requests[i], -1) != TYMEAC_OK)
            printf("order %d failed: %s\n", i + 1, tymeac_error(requests[i]));
        tymeac_request_free(requests[i]);
    }
    tymeac_free(scheduler);
    sem_destroy(&answering);
    printf("stock taken %d times, cards charged %d times\n", stock_taken, cards_charged);
}
