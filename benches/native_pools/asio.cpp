// Boost.Asio's thread_pool.
#include "pool.h"

#include <array>
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_future.hpp>
#include <future>
#include <memory>
#include <optional>

namespace {

namespace asio = boost::asio;

using Promise = std::promise<uint64_t>;
using Future = std::future<uint64_t>;

struct Workers {
    Workers(unsigned count, shape shape) : pool(count) {
        if (shape == SHAPE_NESTED)
            inner.emplace(count);
    }

    asio::thread_pool pool;
    std::optional<asio::thread_pool> inner;
};

Workers &workers(void *self) { return *static_cast<Workers *>(self); }

Future submit_call(asio::thread_pool &pool, uint64_t value) {
    return asio::post(pool, asio::use_future([value] { return handle_call(value); }));
}

void *start(unsigned count, shape shape) { return new Workers(count, shape); }

void post(void *self, uint64_t value) {
    asio::post(workers(self).pool, [value] { handle_post(value); });
}

uint64_t call(void *self, uint64_t value) { return submit_call(workers(self).pool, value).get(); }

void call_parts(void *self, uint64_t value, uint64_t *replies) {
    std::array<Future, PARTS> parts;
    for (Future &part : parts)
        part = submit_call(workers(self).pool, value);
    for (Future &part : parts)
        *replies++ = part.get();
}

uint64_t call_nested(void *self, uint64_t value) {
    auto task = asio::use_future([self, value] {
        handle_post(value);
        return submit_call(*workers(self).inner, value).get();
    });
    return asio::post(workers(self).pool, std::move(task)).get();
}

void keep_promise(void *job, uint64_t reply) {
    std::unique_ptr<Promise>(static_cast<Promise *>(job))->set_value(reply);
}

void call_deferred(void *self, uint64_t *values) {
    std::array<Future, BATCH> replies;
    for (size_t index = 0; index < replies.size(); index++) {
        auto *job = new Promise;
        replies[index] = job->get_future();
        asio::post(workers(self).pool,
                   [job, value = values[index]] { handle_deferred(value, keep_promise, job); });
    }
    for (Future &reply : replies)
        *values++ = reply.get();
}

void stop(void *self) { delete &workers(self); }

} // namespace

const pool pool_asio = {start,         post, call,    call_parts, call_nested,
                        call_deferred, stop, nullptr, nullptr,    nullptr};
