// GLib's GThreadPool, with exclusive threads.
#include "pool.h"

#include <glib.h>

// A post's value, never 0, travels as the pointer itself. This bit marks the address of a call.
#define IS_CALL ((uint64_t)1 << 63)

struct call {
    uint64_t (*handle)(uint64_t value);
    uint64_t value;
    GAsyncQueue *replies;
};

static GThreadPool *inner;
static _Thread_local GAsyncQueue *own_replies;

static void post(void *self, uint64_t value) {
    g_thread_pool_push(self, GSIZE_TO_POINTER(value), NULL);
}

static void call_each(void *self, struct call call, uint64_t *replies, int count) {
    if (!own_replies)
        own_replies = g_async_queue_new();
    call.replies = own_replies;
    for (int index = 0; index < count; index++)
        post(self, GPOINTER_TO_SIZE(&call) | IS_CALL);
    for (int index = 0; index < count; index++)
        replies[index] = GPOINTER_TO_SIZE(g_async_queue_pop(own_replies));
}

static uint64_t call(void *self, uint64_t value) {
    call_each(self, (struct call){handle_call, value, NULL}, &value, 1);
    return value;
}

static void call_parts(void *self, uint64_t value, uint64_t replies[PARTS]) {
    call_each(self, (struct call){handle_call, value, NULL}, replies, PARTS);
}

static uint64_t relay(uint64_t value) {
    handle_post(value);
    return call(inner, value);
}

static uint64_t call_nested(void *self, uint64_t value) {
    call_each(self, (struct call){relay, value, NULL}, &value, 1);
    return value;
}

static void on_task(gpointer task, gpointer unused) {
    (void)unused;
    uint64_t value = GPOINTER_TO_SIZE(task);
    if (value & IS_CALL) {
        const struct call *call = GSIZE_TO_POINTER(value & ~IS_CALL);
        g_async_queue_push(call->replies, GSIZE_TO_POINTER(call->handle(call->value)));
    } else {
        handle_post(value);
    }
}

static void *start(unsigned workers, enum shape shape) {
    if (shape == SHAPE_NESTED)
        inner = start(workers, SHAPE_PLAIN);
    return g_thread_pool_new(on_task, NULL, (gint)workers, TRUE, NULL);
}

static void stop(void *self) {
    g_thread_pool_free(self, FALSE, TRUE);
    if (inner)
        g_thread_pool_free(inner, FALSE, TRUE);
}

const struct pool pool_glib = {.start = start,
                               .post = post,
                               .call = call,
                               .call_parts = call_parts,
                               .call_nested = call_nested,
                               .stop = stop};
