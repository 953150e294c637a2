// The harness of the C cases, for cases that make a tymeac::Scheduler of their own.

#ifndef CASES_HPP
#define CASES_HPP

#include <tymeac.hpp>

// What harness.h needs of C11. C++ has no <stdatomic.h> before C++23.
using std::atomic_int;
#define _STDATOMIC_H
#define __CLANG_STDATOMIC_H
#define _Noreturn [[noreturn]]
#undef _GNU_SOURCE
extern "C" {
#include "../c/harness.h"
}

using namespace std::literals;
using tymeac::DeferredJob, tymeac::Error, tymeac::Job, tymeac::Request, tymeac::RequestRef;
using tymeac::Scheduler;

inline constexpr std::chrono::milliseconds patience{PATIENCE_MS};

// Checks that the expression throws an Error of that status, and returns it.
#define THROWN(expected, ...) thrown(HERE, expected, [&] { static_cast<void>(__VA_ARGS__); })

template <class Body> Error thrown(const char *place, tymeac_status expected, Body body) {
    try {
        body();
    } catch (const Error &error) {
        check_status(place, "the exception's status", error.status(), expected);
        return error;
    }
    fail(place, "nothing was thrown");
}

// A counter or a gate that workers share with the host, if it is made before the start.
inline atomic_int *shared_int() {
    return static_cast<atomic_int *>(shared_memory(sizeof(atomic_int)));
}

inline std::string echo(std::string_view input) { return std::string(input); }

// The id of the first worker in a scheduler's statistics.
inline std::uint64_t first_worker(const Scheduler &scheduler) {
    std::string stats = scheduler.stats();
    return std::stoull(stats.substr(stats.find("\"id\":") + 5));
}

#endif
