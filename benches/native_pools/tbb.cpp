// oneTBB: tasks enqueued in an arena.
#include "pool.h"

#include <future>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_invoke.h>
#include <oneapi/tbb/task_arena.h>

namespace {

struct Workers {
    // The limit counts the caller, and by default allows one worker fewer than there are cores.
    // An arena keeps no slot for the caller, who never joins it, and starts only when it is used.
    Workers(unsigned count, unsigned arenas)
        : limit(tbb::global_control::max_allowed_parallelism, count * arenas + 1), arena(count, 0),
          inner(count, 0) {}

    tbb::global_control limit;
    tbb::task_arena arena, inner;
};

Workers &workers(void *self) { return *static_cast<Workers *>(self); }

// A promise, because task_arena::execute and task_group::wait may run the task on the caller.
template <typename Work> uint64_t run_in(tbb::task_arena &arena, Work work) {
    struct Task {
        void operator()() const { reply.set_value(work()); }

        Work work;
        mutable std::promise<uint64_t> reply;
    } task{work, {}};
    auto reply = task.reply.get_future();
    arena.enqueue(std::move(task));
    return reply.get();
}

void *start(unsigned count, shape shape) {
    return new Workers(count, shape == SHAPE_NESTED ? 2 : 1);
}

void post(void *self, uint64_t value) {
    workers(self).arena.enqueue([value] { handle_post(value); });
}

uint64_t call(void *self, uint64_t value) {
    return run_in(workers(self).arena, [value] { return handle_call(value); });
}

void call_parts(void *self, uint64_t value, uint64_t *replies) {
    auto part = [=](int index) { return [=] { replies[index] = handle_call(value); }; };
    run_in(workers(self).arena, [part] {
        tbb::parallel_invoke(part(0), part(1), part(2));
        return 0;
    });
}

uint64_t call_nested(void *self, uint64_t value) {
    return run_in(workers(self).arena, [self, value] {
        handle_post(value);
        return run_in(workers(self).inner, [value] { return handle_call(value); });
    });
}

void stop(void *self) { delete &workers(self); }

} // namespace

const pool pool_tbb = {start,   post, call,    call_parts, call_nested,
                       nullptr, stop, nullptr, nullptr,    nullptr};
