// oneTBB: tasks enqueued in an arena.
#include "pool.h"

#include <future>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>

namespace {

struct Workers {
    // The limit counts the caller, and by default allows one worker fewer than there are cores.
    // The arena keeps no slot for the caller, who never joins it.
    explicit Workers(unsigned count)
        : limit(tbb::global_control::max_allowed_parallelism, count + 1), arena(count, 0) {}

    tbb::global_control limit;
    tbb::task_arena arena;
};

void *start(unsigned workers) { return new Workers(workers); }

void post(void *self, uint64_t value) {
    static_cast<Workers *>(self)->arena.enqueue([value] { handle_post(value); });
}

// A promise, because task_arena::execute and task_group::wait may run the task on the caller.
uint64_t call(void *self, uint64_t value) {
    struct Task {
        void operator()() const { reply.set_value(handle_call(value)); }

        uint64_t value;
        mutable std::promise<uint64_t> reply;
    } task{value, {}};
    auto reply = task.reply.get_future();
    static_cast<Workers *>(self)->arena.enqueue(std::move(task));
    return reply.get();
}

void stop(void *self) { delete static_cast<Workers *>(self); }

} // namespace

const pool pool_tbb = {start, post, call, stop};
