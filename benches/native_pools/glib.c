// GLib's GThreadPool, with exclusive threads. A value, never 0, travels as the pointer itself.
#include "pool.h"

#include <glib.h>

// Values are small, which leaves the top bit to ask for a reply.
#define WANTS_REPLY ((uint64_t)1 << 63)

static GAsyncQueue *replies;

static void on_task(gpointer task, gpointer user_data) {
    (void)user_data;
    uint64_t value = GPOINTER_TO_SIZE(task);
    if (value & WANTS_REPLY)
        g_async_queue_push(replies, GSIZE_TO_POINTER(handle_call(value & ~WANTS_REPLY)));
    else
        handle_post(value);
}

static void *start(unsigned workers) {
    replies = g_async_queue_new();
    return g_thread_pool_new(on_task, NULL, (gint)workers, TRUE, NULL);
}

static void post(void *self, uint64_t value) {
    g_thread_pool_push(self, GSIZE_TO_POINTER(value), NULL);
}

static uint64_t call(void *self, uint64_t value) {
    post(self, value | WANTS_REPLY);
    return GPOINTER_TO_SIZE(g_async_queue_pop(replies));
}

static void stop(void *self) {
    g_thread_pool_free(self, FALSE, TRUE);
    g_async_queue_unref(replies);
}

const struct pool pool_glib = {start, post, call, stop};
