// The common storage, which behaves alike for the host and for handlers.

#include "harness.h"

#define BYTES(text) (&(tymeac_bytes){(const uint8_t *)text, sizeof text - 1})

static void check_value(const char *key, const void *expected, size_t expected_len) {
    char *value;
    size_t len;
    CHECK_OK(tymeac_storage_get(scheduler, key, &value, &len));
    CHECK_EQUAL(len, expected_len);
    CHECK(memcmp(value, expected, len) == 0 && value[len] == '\0');
    free(value);
}

static void check_absent(const char *key) {
    char *value = "";
    CHECK_STATUS(tymeac_storage_get(scheduler, key, &value, NULL), TYMEAC_NOT_FOUND);
    CHECK(!value);
}

static void set_and_remove(tymeac_job *job) {
    (void)job;
    check_absent("clé");
    CHECK_MENTIONS(tymeac_last_error(), "clé");
    CHECK_OK(tymeac_storage_set(scheduler, "clé", "a\0\xff", 3));
    check_value("clé", "a\0\xff", 3);
    CHECK_OK(tymeac_storage_set(scheduler, "clé", NULL, 0));
    check_value("clé", "", 0);
    CHECK_OK(tymeac_storage_remove(scheduler, "clé"));
    CHECK_STATUS(tymeac_storage_remove(scheduler, "clé"), TYMEAC_NOT_FOUND);
    check_absent("clé");
}

CASE(a_value_is_any_bytes_and_an_empty_one_is_not_a_missing_one) {
    run_in_host_and_handler(set_and_remove);
}

static void use_the_extremes(tymeac_job *job) {
    (void)job;
    static char key[4098], value[3 << 20];
    memset(key, 'k', 4097);
    CHECK_STATUS(tymeac_storage_set(scheduler, key, "", 0), TYMEAC_INVALID);
    CHECK_MENTIONS(tymeac_last_error(), "4096");
    key[4096] = '\0';
    for (int at = 0; at < COUNT(value); at++)
        value[at] = at % 113;
    CHECK_OK(tymeac_storage_set(scheduler, key, value, sizeof value));
    check_value(key, value, sizeof value);
    CHECK_OK(tymeac_storage_remove(scheduler, key));
}

CASE(a_key_has_at_most_4096_bytes_and_a_value_may_be_large) {
    run_in_host_and_handler(use_the_extremes);
}

static void count(tymeac_job *job) {
    (void)job;
    int64_t sum;
    CHECK_OK(tymeac_storage_add(scheduler, "n", 5, &sum));
    CHECK_EQUAL(sum, 5);
    CHECK_OK(tymeac_storage_add(scheduler, "n", -17, NULL));
    check_value("n", "-12", 3);
    CHECK_STATUS(tymeac_storage_add(scheduler, "n", INT64_MIN, &sum), TYMEAC_INVALID);
    check_value("n", "-12", 3);

    CHECK_OK(tymeac_storage_set(scheduler, "n", "9223372036854775806", 19));
    CHECK_OK(tymeac_storage_add(scheduler, "n", 1, &sum));
    CHECK_EQUAL(sum, INT64_MAX);
    CHECK_STATUS(tymeac_storage_add(scheduler, "n", 1, &sum), TYMEAC_INVALID);

    CHECK_OK(tymeac_storage_set(scheduler, "n", "1.5", 3));
    CHECK_STATUS(tymeac_storage_add(scheduler, "n", 1, &sum), TYMEAC_INVALID);
    CHECK_MENTIONS(tymeac_last_error(), "\"n\"");
    check_value("n", "1.5", 3);
    CHECK_OK(tymeac_storage_remove(scheduler, "n"));
}

CASE(a_counter_is_decimal_text_from_0_and_a_bad_sum_changes_nothing) {
    run_in_host_and_handler(count);
}

static bool swap(const tymeac_bytes *expected, const tymeac_bytes *desired) {
    bool swapped;
    CHECK_OK(tymeac_storage_compare_and_set(scheduler, "lock", expected, desired, &swapped));
    return swapped;
}

static void compare_and_set(tymeac_job *job) {
    (void)job;
    CHECK(!swap(BYTES(""), BYTES("mine")));
    CHECK(swap(NULL, BYTES("mine")));
    CHECK(!swap(NULL, BYTES("yours")) && !swap(BYTES("min"), NULL));
    check_value("lock", "mine", 4);
    CHECK(swap(BYTES("mine"), BYTES("")));
    CHECK(!swap(NULL, NULL) && swap(BYTES(""), NULL));
    check_absent("lock");
}

CASE(compare_and_set_swaps_only_what_it_expects_and_null_is_no_value) {
    run_in_host_and_handler(compare_and_set);
}

static void list_and_remove(const char *key, void *listing) {
    strcat(listing, key);
    CHECK_OK(tymeac_storage_remove(scheduler, key));
}

static void list_keys(tymeac_job *job) {
    (void)job;
    const char *keys[] = {"c", "a", "d", "b"};
    for (int i = 0; i < COUNT(keys); i++)
        CHECK_OK(tymeac_storage_set(scheduler, keys[i], "", 0));
    char listing[16] = "";
    for (int pass = 0; pass < 2; pass++)
        CHECK_OK(tymeac_storage_keys(scheduler, list_and_remove, listing));
    CHECK(strcmp(listing, "abcd") == 0);
}

CASE(keys_come_in_order_to_a_visitor_that_may_change_the_storage) {
    run_in_host_and_handler(list_keys);
}

static void answer(tymeac_job *job) {
    check_value("question", "new", 3);
    CHECK_OK(tymeac_storage_set(tymeac_job_scheduler(job), "answer", "42", 2));
    if (isolation == TYMEAC_PROCESS)
        abort();
}

CASE(the_host_and_a_handler_see_each_others_latest_values_even_after_a_crash) {
    CHECK_OK(tymeac_storage_set(scheduler, "question", "old", 3));
    start_with_front("", "");
    CHECK_OK(tymeac_storage_set(scheduler, "question", "new", 3));
    CHECK_STATUS(call_script(front, answer),
                 isolation == TYMEAC_PROCESS ? TYMEAC_WORKER_CRASH : TYMEAC_OK);
    check_value("answer", "42", 2);
}

enum { RIVALS = 4, TURNS = 250 };

static void contend(tymeac_job *job) {
    (void)job;
    seen->started++;
    AWAIT(seen->started == RIVALS);
    for (int turn = 0; turn < TURNS; turn++) {
        int64_t ticket;
        CHECK_OK(tymeac_storage_add(scheduler, "tickets", 1, &ticket));
        CHECK_EQUAL(++seen->runs[ticket], 1);
        for (bool swapped = false; !swapped;) {
            char *old, new[16];
            CHECK_OK(tymeac_storage_get(scheduler, "lock", &old, NULL));
            int len = snprintf(new, sizeof new, "%d", atoi(old) + 1);
            swapped = swap(&(tymeac_bytes){(uint8_t *)old, strlen(old)},
                           &(tymeac_bytes){(uint8_t *)new, len});
            free(old);
        }
    }
}

CASE(no_update_is_lost_between_three_workers_and_the_host) {
    start_with_front("max_workers=3", "");
    CHECK_OK(tymeac_storage_set(scheduler, "lock", "0", 1));
    tymeac_request *requests[RIVALS - 1];
    for (int i = 0; i < COUNT(requests); i++)
        requests[i] = submit_script(front, contend);
    contend(NULL);
    for (int i = 0; i < COUNT(requests); i++)
        FINISH(requests[i], TYMEAC_OK);
    check_value("tickets", "1000", 4);
    check_value("lock", "1000", 4);
}

THREAD_CASE(each_scheduler_has_its_own_storage_from_new_to_free) {
    tymeac_scheduler *other = tymeac_new(NULL);
    CHECK_OK(tymeac_storage_set(other, "theirs", "", 0));
    check_absent("theirs");
    tymeac_free(other);
    for (int i = 0; i < 2; i++) {
        CHECK_OK(tymeac_storage_add(scheduler, "n", 1, NULL));
        CHECK_OK(tymeac_start(scheduler));
        CHECK_OK(tymeac_shutdown(scheduler, -1));
    }
    check_value("n", "2", 1);
}
