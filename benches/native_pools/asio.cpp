// Boost.Asio's thread_pool.
#include "pool.h"

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_future.hpp>

namespace {

namespace asio = boost::asio;

void *start(unsigned workers) { return new asio::thread_pool(workers); }

void post(void *self, uint64_t value) {
    asio::post(*static_cast<asio::thread_pool *>(self), [value] { handle_post(value); });
}

uint64_t call(void *self, uint64_t value) {
    auto task = asio::use_future([value] { return handle_call(value); });
    return asio::post(*static_cast<asio::thread_pool *>(self), std::move(task)).get();
}

void stop(void *self) { delete static_cast<asio::thread_pool *>(self); }

} // namespace

const pool pool_asio = {start, post, call, stop};
