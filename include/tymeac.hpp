// Tymeac for C++17: tymeac.h with ownership, lambdas and exceptions. There is nothing more to link.
//
//     tymeac::Scheduler scheduler;
//     auto decode = scheduler.add_queue("decode", TYMEAC_PROCESS, [](std::string_view jpeg) {
//         return decode_or_throw(jpeg);
//     });
//     scheduler.set("decode", {{"max_workers", 4}, {"run_timeout", 2s}});
//     scheduler.start();
//     std::string pixels = decode(jpeg);
//
// Each member does what its namesake in tymeac.h does, on the same threads, and throws
// tymeac::Error where that fails. A view is valid for as long as what it came from, so none can be
// had from a temporary. An object that has been moved from can only be assigned to or destroyed.
//
// A plugin includes <tymeac_plugin.h> first. It then has TYMEAC_EXPORT in place of Scheduler.

#ifndef TYMEAC_HPP
#define TYMEAC_HPP

#include "tymeac.h"

#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace tymeac {
// A plugin reaches the library in another way, so it must share no inline function with its host.
#ifdef TYMEAC_PLUGIN_H
inline namespace plugin {
#else
inline namespace linked {
#endif

// Why a call was refused, or a request failed.
class Error : public std::runtime_error {
  public:
    // For a handler to throw, if its caller should get a code as well as a message.
    explicit Error(const std::string &message, int code = TYMEAC_FAILED)
        : runtime_error(message), code_(code) {}
    Error(tymeac_status status, const std::string &message)
        : runtime_error(message), status_(status) {}
    // A wait can fail with no end to the request, as in a forked copy. Then it has no words.
    Error(tymeac_status status, const tymeac_request *request)
        : runtime_error(tymeac_error(request) ? tymeac_error(request) : tymeac_last_error()),
          status_(status), code_(tymeac_error_code(request)), signal_(tymeac_error_signal(request)),
          exit_code_(tymeac_error_exit_code(request)), stack_(tymeac_error_stack(request)),
          standard_error_(tymeac_error_stderr(request)) {}

    tymeac_status status() const noexcept { return status_; }
    // What a failed handler or open hook gave, or 0.
    int code() const noexcept { return code_; }
    // What killed the worker, or 0.
    int signal() const noexcept { return signal_; }
    // What the worker exited with, or -1.
    int exit_code() const noexcept { return exit_code_; }
    // Where the worker was, and the last that it wrote. Either may be empty.
    std::string stack() const { return stack_.what(); }
    std::string standard_error() const { return standard_error_.what(); }

  private:
    tymeac_status status_ = TYMEAC_FAILED;
    int code_ = 0, signal_ = 0, exit_code_ = -1;
    // Unlike strings, these are copied without throwing, as an exception should be.
    std::runtime_error stack_{""}, standard_error_{""};
};

// Any std::chrono duration, rounded up to a millisecond, or `forever`. A negative one has passed.
class Timeout {
  public:
    template <class Rep, class Period>
    constexpr Timeout(std::chrono::duration<Rep, Period> duration) noexcept {
        // In floating point, since a duration's max() overflows in any other unit.
        std::chrono::duration<double, std::milli> span = duration;
        if (span.count() >= 1e15)
            milliseconds_ = -1;
        else if (span.count() > 0)
            milliseconds_ = std::chrono::ceil<std::chrono::milliseconds>(span).count();
    }

    // -1 for no limit.
    constexpr std::int64_t milliseconds() const noexcept { return milliseconds_; }

  private:
    std::int64_t milliseconds_ = 0;
};

inline constexpr Timeout forever = std::chrono::milliseconds::max();

// One of the options at the top of tymeac.h, with text, a whole number or a duration.
struct Option {
    Option(std::string_view option, std::string_view text) : name(option), value(text) {}
    template <class Integer, std::enable_if_t<std::is_integral_v<Integer>, int> = 0>
    Option(std::string_view option, Integer number) : Option(option, std::to_string(number)) {}
    Option(std::string_view option, Timeout span)
        : Option(option,
                 span.milliseconds() < 0 ? "none" : std::to_string(span.milliseconds()) + "ms") {}

    std::string name, value;
};

namespace detail {

inline tymeac_status check(tymeac_status status) {
    if (status != TYMEAC_OK && status != TYMEAC_PENDING)
        throw Error(status, tymeac_last_error());
    return status;
}

template <class T> T *check(T *result) {
    return result ? result : throw Error(tymeac_last_status(), tymeac_last_error());
}

// For a call that has one failure that is only a "no".
inline bool succeeded(tymeac_status status, tymeac_status no) {
    return status != no && check(status) == TYMEAC_OK;
}

inline std::string_view view(tymeac_bytes bytes) noexcept {
    return {reinterpret_cast<const char *>(bytes.data), bytes.len};
}

// A name or a key, as a C string for the length of a call.
class Text {
  public:
    explicit Text(std::string_view text) : text_(text) {
        if (text.find('\0') != text.npos)
            throw Error(TYMEAC_INVALID, "the text that starts \"" + std::string(text_.c_str()) +
                                            "\" has a NUL in it");
    }
    operator const char *() const noexcept { return text_.c_str(); }

  private:
    std::string text_;
};

struct Free {
    void operator()(char *text) const noexcept { std::free(text); }
};

inline std::string take(char *text) {
    std::unique_ptr<char, Free> owned(text);
    return check(text);
}

// Returns what `body` does, or hands the words and the code of its exception to `on_exception`.
template <class Body, class OnException> auto guard(Body &&body, OnException &&on_exception) {
    try {
        return body();
    } catch (const Error &error) {
        return on_exception(error.what(), error.code() ? error.code() : int{TYMEAC_FAILED});
    } catch (const std::exception &error) {
        return on_exception(error.what(), int{TYMEAC_FAILED});
    } catch (...) {
        // What is not a C++ exception, such as the unwinding by pthread_exit, must go on.
        if (!std::current_exception())
            throw;
        return on_exception("threw something that is not a std::exception", int{TYMEAC_FAILED});
    }
}

// For an exception that no request can carry.
inline auto report_from(const char *where) noexcept {
    return
        [where](const char *what, int) { std::fprintf(stderr, "tymeac: %s: %s\n", where, what); };
}

// Makes a handler's return code of what `body` returns or throws.
template <class Body> int run(tymeac_job *job, Body &&body) {
    auto reply = [&] {
        using Output = decltype(body());
        if constexpr (std::is_void_v<Output>) {
            body();
        } else {
            static_assert(std::is_convertible_v<Output &, std::string_view>,
                          "a handler returns a string or nothing, and fails by throwing");
            auto &&output = body();
            std::string_view bytes = output;
            // If this fails, so does the request, and with the right status.
            tymeac_job_reply(job, bytes.data(), bytes.size());
        }
        return 0;
    };
    return guard(reply, [job](const char *what, int code) {
        if (tymeac_job_fail(job, what) != TYMEAC_FAILED)
            report_from("exception in a handler that had deferred its job")(what, code);
        return code;
    });
}

// Copies what `walk` shows to its visitor. An exception waits until C has returned.
template <class Item, class Shown, class Walk> std::vector<Item> collect(Walk walk) {
    struct Found {
        std::vector<Item> items;
        std::exception_ptr failure;
    } found;
    auto visit = [](Shown shown, void *so_far) {
        try {
            static_cast<Found *>(so_far)->items.emplace_back(shown);
        } catch (const std::bad_alloc &) {
            static_cast<Found *>(so_far)->failure = std::current_exception();
        }
    };
    check(walk(+visit, &found));
    if (found.failure)
        std::rethrow_exception(found.failure);
    return std::move(found.items);
}

// In tymeac_call_options 0 means "the function's", so the least patience is a millisecond.
constexpr std::int64_t patience(Timeout timeout) noexcept {
    return timeout.milliseconds() ? timeout.milliseconds() : 1;
}

} // namespace detail

class Request;

// A request that something else owns: a part, or what a callback or an event loop is shown.
class RequestRef {
  public:
    explicit RequestRef(tymeac_request *handle) noexcept : handle_(handle) {}
    RequestRef(const Request &&) = delete;
    RequestRef &operator=(const Request &&) = delete;
    tymeac_request *handle() const noexcept { return handle_; }

    // The outcome, or TYMEAC_PENDING.
    tymeac_status wait(Timeout timeout = forever) const noexcept {
        return tymeac_wait(handle_, timeout.milliseconds());
    }
    tymeac_status status() const noexcept { return tymeac_wait(handle_, 0); }

    // These wait for the end, and the first two throw its error. Only output() copies nothing.
    std::string result() const { return std::string(output()); }
    std::string_view output() const {
        if (std::optional<Error> failure = error())
            throw *failure;
        return detail::view(tymeac_output(handle_));
    }
    std::optional<Error> error() const {
        tymeac_status outcome = wait();
        if (outcome == TYMEAC_OK)
            return std::nullopt;
        return Error(outcome, handle_);
    }

    // Whether the request has ended with TYMEAC_CANCELLED.
    bool cancel(bool force = false) const {
        return detail::succeeded(tymeac_cancel(handle_, force), TYMEAC_INVALID);
    }

    // Has `callback(RequestRef)` called at the end. If it throws, that goes to standard error.
    template <class Callback> void on_done(Callback callback) const {
        tymeac_callback call = [](tymeac_request *request, void *closure) {
            std::unique_ptr<Callback> owned(static_cast<Callback *>(closure));
            detail::guard([&] { static_cast<void>((*owned)(RequestRef(request))); },
                          detail::report_from("exception in a callback"));
        };
        auto *closure = new Callback(std::move(callback));
        if (tymeac_status status = tymeac_on_done(handle_, call, closure)) {
            std::unique_ptr<Callback> never_called(closure);
            detail::check(status);
        }
    }

    std::string id() const { return tymeac_request_id(handle_).text; }
    bool duplicate() const noexcept { return tymeac_is_duplicate(handle_); }
    // std::nullopt if there is nothing to go by.
    std::optional<std::chrono::milliseconds> eta() const noexcept {
        std::chrono::milliseconds left(tymeac_eta_ms(handle_));
        return left.count() < 0 ? std::nullopt : std::optional(left);
    }
    void *tag() const noexcept { return tymeac_tag(handle_); }
    std::string queue() const { return std::string(detail::view(tymeac_part_queue(handle_))); }

    RequestRef part(std::string_view name) const {
        return RequestRef(detail::check(tymeac_part(handle_, detail::Text(name))));
    }
    std::vector<RequestRef> parts() const {
        std::vector<RequestRef> found;
        while (tymeac_request *next = tymeac_part_at(handle_, found.size()))
            found.emplace_back(next);
        return found;
    }

  protected:
    tymeac_request *handle_;
};

// Owns a request. Destroying it does not cancel the request.
class Request : public RequestRef {
  public:
    Request() noexcept : RequestRef(nullptr) {}
    explicit Request(tymeac_request *adopted) noexcept : RequestRef(adopted) {}
    Request(Request &&other) noexcept : RequestRef(other.release()) {}
    Request &operator=(Request other) noexcept {
        std::swap(handle_, other.handle_);
        return *this;
    }
    ~Request() {
        if (handle_)
            tymeac_request_free(handle_);
    }
    explicit operator bool() const noexcept { return handle_ != nullptr; }
    [[nodiscard]] tymeac_request *release() noexcept { return std::exchange(handle_, nullptr); }

    std::string_view output() const & { return RequestRef::output(); }
    RequestRef part(std::string_view name) const & { return RequestRef::part(name); }
    std::vector<RequestRef> parts() const & { return RequestRef::parts(); }
    void output() const && = delete;
    void part(std::string_view) const && = delete;
    void parts() const && = delete;
};

// A queue or a function, with options for its requests. It is valid while its scheduler is.
class Function {
  public:
    explicit Function(const tymeac_function *handle) noexcept : handle_(handle) {}
    const tymeac_function *handle() const noexcept { return handle_; }

    [[nodiscard]] Function with_priority(int priority) const noexcept {
        return with(&tymeac_call_options::priority, priority);
    }
    [[nodiscard]] Function with_timeout(Timeout timeout) const noexcept {
        return with(&tymeac_call_options::timeout_ms, detail::patience(timeout));
    }
    [[nodiscard]] Function with_key(std::string_view key) const {
        auto copy = std::make_shared<const detail::Text>(key);
        Function changed = with<const char *>(&tymeac_call_options::key, *copy);
        changed.key_ = std::move(copy);
        return changed;
    }
    // What is submitted with a tag comes out of its scheduler's next() when it ends.
    [[nodiscard]] Function with_tag(void *tag) const noexcept {
        return with(&tymeac_call_options::tag, tag);
    }

    std::string call(std::string_view input = {}) const {
        tymeac_request *made = nullptr;
        return adopt(tymeac_call(handle_, input.data(), input.size(), &options_, &made), made)
            .result();
    }
    std::string operator()(std::string_view input = {}) const { return call(input); }
    [[nodiscard]] Request submit(std::string_view input = {}) const {
        tymeac_request *made = nullptr;
        tymeac_status status = tymeac_submit(handle_, input.data(), input.size(), &options_, &made);
        Request request(made);
        detail::check(status);
        return request;
    }
    void post(std::string_view input = {}) const {
        detail::check(tymeac_post(handle_, input.data(), input.size(), &options_));
    }
    // It has ended if load is light. Otherwise its status() is TYMEAC_PENDING, and it is kept.
    [[nodiscard]] Request delegate(std::string_view input = {}) const {
        tymeac_request *made = nullptr;
        return adopt(tymeac_delegate(handle_, input.data(), input.size(), &options_, &made), made);
    }

    // What delegate() returned pending. Once fetched finished it is forgotten, unless `keep`.
    [[nodiscard]] Request fetch(std::string_view id, bool keep = false) const {
        tymeac_request *made = nullptr;
        return adopt(tymeac_fetch(handle_, detail::Text(id), nullptr, keep, &made), made);
    }
    [[nodiscard]] Request fetch_by_key(std::string_view key, bool keep = false) const {
        tymeac_request *made = nullptr;
        return adopt(tymeac_fetch(handle_, nullptr, detail::Text(key), keep, &made), made);
    }
    bool exists(std::string_view id) const {
        return tymeac_exists(handle_, detail::Text(id), nullptr);
    }
    bool exists_by_key(std::string_view key) const {
        return tymeac_exists(handle_, nullptr, detail::Text(key));
    }

  private:
    // If there is a request, the status is that request's own.
    static Request adopt(tymeac_status status, tymeac_request *&made) {
        if (!made)
            detail::check(status);
        return Request(made);
    }

    template <class T> Function with(T tymeac_call_options::*option, T value) const noexcept {
        Function changed = *this;
        changed.options_.*option = value;
        return changed;
    }

    const tymeac_function *handle_;
    tymeac_call_options options_ = TYMEAC_CALL_OPTIONS_INIT;
    std::shared_ptr<const detail::Text> key_;
};

// A scheduler's common storage.
class Storage {
  public:
    explicit Storage(tymeac_scheduler *scheduler) noexcept : scheduler_(scheduler) {}

    std::optional<std::string> get(std::string_view key) const {
        char *value = nullptr;
        std::size_t len = 0;
        tymeac_status status = tymeac_storage_get(scheduler_, detail::Text(key), &value, &len);
        std::unique_ptr<char, detail::Free> owned(value);
        if (!detail::succeeded(status, TYMEAC_NOT_FOUND))
            return std::nullopt;
        return std::string(value, len);
    }
    void set(std::string_view key, std::string_view value) const {
        detail::check(
            tymeac_storage_set(scheduler_, detail::Text(key), value.data(), value.size()));
    }
    // Whether it had a value.
    bool remove(std::string_view key) const {
        tymeac_status status = tymeac_storage_remove(scheduler_, detail::Text(key));
        return detail::succeeded(status, TYMEAC_NOT_FOUND);
    }
    std::int64_t add(std::string_view key, std::int64_t amount = 1) const {
        std::int64_t sum = 0;
        detail::check(tymeac_storage_add(scheduler_, detail::Text(key), amount, &sum));
        return sum;
    }
    // Whether it swapped. std::nullopt is no value.
    bool compare_and_set(std::string_view key, std::optional<std::string_view> expected,
                         std::optional<std::string_view> desired) const {
        auto bytes = [](std::string_view text) {
            return tymeac_bytes{reinterpret_cast<const std::uint8_t *>(text.data()), text.size()};
        };
        tymeac_bytes from = bytes(expected.value_or("")), to = bytes(desired.value_or(""));
        bool swapped = false;
        detail::check(tymeac_storage_compare_and_set(scheduler_, detail::Text(key),
                                                     expected ? &from : nullptr,
                                                     desired ? &to : nullptr, &swapped));
        return swapped;
    }
    std::vector<std::string> keys() const {
        return detail::collect<std::string, const char *>(
            [&](auto visit, void *found) { return tymeac_storage_keys(scheduler_, visit, found); });
    }

  private:
    tymeac_scheduler *scheduler_;
};

// A copy of an entry of the stalled list.
struct Stalled {
    explicit Stalled(const tymeac_stalled_request *shown)
        : id(shown->id.text), name(shown->name), error(shown->status, shown->error) {}

    std::string id, name;
    Error error;
};

class Scheduler;

// All that a handler can do with a scheduler, which something else owns.
class SchedulerRef {
  public:
    explicit SchedulerRef(tymeac_scheduler *handle) noexcept : handle_(handle) {}
    SchedulerRef(const Scheduler &&) = delete;
    SchedulerRef &operator=(const Scheduler &&) = delete;
    tymeac_scheduler *handle() const noexcept { return handle_; }

    Function operator[](std::string_view name) const {
        return Function(detail::check(tymeac_lookup(handle_, detail::Text(name))));
    }

    // Sets options one by one: the scheduler's own, or those of a queue or a function.
    void set(const std::vector<Option> &options) const { set_each(nullptr, options); }
    void set(std::string_view target, const std::vector<Option> &options) const {
        set_each(detail::Text(target), options);
    }

    Storage storage() const noexcept { return Storage(handle_); }
    void notify(std::string_view key, std::string_view value = {}) const {
        detail::check(tymeac_notify(handle_, detail::Text(key), value.data(), value.size()));
    }
    [[nodiscard]] Request wait_for(std::string_view key, Timeout timeout = forever,
                                   void *tag = nullptr) const {
        tymeac_call_options options = TYMEAC_CALL_OPTIONS_INIT;
        options.timeout_ms = detail::patience(timeout);
        options.tag = tag;
        tymeac_request *made = nullptr;
        tymeac_status status = tymeac_wait_for(handle_, detail::Text(key), &options, &made);
        Request request(made);
        detail::check(status);
        return request;
    }

    // Readable while next() has a request.
    int fd() const {
        int descriptor = tymeac_fd(handle_);
        return descriptor >= 0 ? descriptor
                               : throw Error(tymeac_last_status(), tymeac_last_error());
    }
    // A tagged request that has ended. Its Request still owns it, and withdraws it if destroyed.
    std::optional<RequestRef> next() const noexcept {
        tymeac_request *ended = tymeac_next(handle_);
        return ended ? std::optional(RequestRef(ended)) : std::nullopt;
    }

    // JSON.
    std::string stats() const { return detail::take(tymeac_stats(handle_)); }
    std::string snapshot(std::size_t limit = 100) const {
        return detail::take(tymeac_snapshot(handle_, nullptr, limit));
    }
    std::string snapshot(std::string_view queue, std::size_t limit = 100) const {
        return detail::take(tymeac_snapshot(handle_, detail::Text(queue), limit));
    }

    // Whether it has cancelled any part of the request.
    bool cancel(std::string_view id, bool force = false) const {
        return detail::check(tymeac_cancel_id(handle_, detail::Text(id), force)) == TYMEAC_OK;
    }
    std::vector<Stalled> stalled() const {
        return detail::collect<Stalled, const tymeac_stalled_request *>(
            [&](auto visit, void *found) { return tymeac_stalled(handle_, visit, found); });
    }
    void retry(std::string_view id) const {
        detail::check(tymeac_stalled_retry(handle_, detail::Text(id)));
    }
    void purge(std::string_view id) const {
        detail::check(tymeac_stalled_purge(handle_, detail::Text(id)));
    }
    void pause(std::string_view queue) const {
        detail::check(tymeac_pause(handle_, detail::Text(queue)));
    }
    void resume(std::string_view queue) const {
        detail::check(tymeac_resume(handle_, detail::Text(queue)));
    }
    void kill(std::string_view queue, std::uint64_t worker_id) const {
        detail::check(tymeac_kill(handle_, detail::Text(queue), worker_id));
    }

  protected:
    tymeac_scheduler *handle_;

  private:
    void set_each(const char *target, const std::vector<Option> &options) const {
        for (const auto &[name, value] : options)
            detail::check(tymeac_set(handle_, target, detail::Text(name), detail::Text(value)));
    }
};

// The newest scheduler of this name in this process, or in a worker process its host's.
inline SchedulerRef get(std::string_view name) {
    return SchedulerRef(detail::check(tymeac_get(detail::Text(name))));
}

class DeferredJob;

// A request, as its handler sees it. It is valid until the handler returns.
class Job {
  public:
    explicit Job(tymeac_job *handle) noexcept : handle_(handle) {}
    Job(const Job &) = delete;
    Job &operator=(const Job &) = delete;
    tymeac_job *handle() const noexcept { return handle_; }

    std::string_view input() const & { return detail::view(tymeac_job_input(handle_)); }
    std::string id() const { return tymeac_job_id(handle_).text; }
    std::uint32_t attempt() const noexcept { return tymeac_job_attempt(handle_); }
    bool cancelled() const noexcept { return tymeac_job_cancelled(handle_); }
    SchedulerRef scheduler() const noexcept { return SchedulerRef(tymeac_job_scheduler(handle_)); }

    // The parts that this one comes after, or for an agent all the others.
    RequestRef part(std::string_view queue) const & {
        return RequestRef(detail::check(tymeac_job_part(handle_, detail::Text(queue))));
    }
    std::vector<RequestRef> parts() const & {
        std::vector<RequestRef> found;
        while (tymeac_request *next = tymeac_job_part_at(handle_, found.size()))
            found.emplace_back(next);
        return found;
    }
    void input() const && = delete;
    void part(std::string_view) const && = delete;
    void parts() const && = delete;

    // In place of returning the output: this copies it straight from memory that is about to go.
    void reply(std::string_view output) {
        detail::check(tymeac_job_reply(handle_, output.data(), output.size()));
    }
    void retire() noexcept { tymeac_job_retire(handle_); }
    [[nodiscard]] DeferredJob defer();

  protected:
    tymeac_job *handle_;
};

// Owns a job that outlasts its handler. If it is destroyed unfinished, the job fails.
class DeferredJob : public Job {
  public:
    DeferredJob() noexcept : Job(nullptr) {}
    explicit DeferredJob(tymeac_job *adopted) noexcept : Job(adopted) {}
    DeferredJob(DeferredJob &&other) noexcept : Job(std::exchange(other.handle_, nullptr)) {}
    DeferredJob &operator=(DeferredJob other) noexcept {
        std::swap(handle_, other.handle_);
        return *this;
    }
    ~DeferredJob() {
        if (handle_)
            tymeac_job_finish(handle_, tymeac_job_fail(handle_, "the deferred job was dropped"));
    }
    // Whether it has yet to be finished. Each of the calls below finishes it.
    explicit operator bool() const noexcept { return handle_ != nullptr; }

    // With what `body()` returns or throws, as if that were the handler.
    template <class Body> void finish_with(Body &&body) {
        if (!handle_)
            throw Error(TYMEAC_INVALID, "the deferred job has been finished or moved already");
        int code = detail::run(handle_, body);
        detail::check(tymeac_job_finish(std::exchange(handle_, nullptr), code));
    }
    void finish() {
        finish_with([] {});
    }
    void finish(std::string_view output) {
        finish_with([output] { return output; });
    }
    void fail(const std::string &message, int code = TYMEAC_FAILED) {
        finish_with([&] { throw Error(message, code); });
    }
};

inline DeferredJob Job::defer() { return DeferredJob(detail::check(tymeac_job_defer(handle_))); }

namespace detail {

// A hook that was left out.
struct Nothing {
    template <class... Any> void operator()(Any &&...) const noexcept {}
};

// Gives a handler or an open hook the job, its input or neither, whichever it takes.
template <class Callable, class... State>
decltype(auto) offer(Callable &callable, Job &job, State &...state) {
    if constexpr (std::is_invocable_v<Callable &, Job &, State &...>) {
        return callable(job, state...);
    } else if constexpr (std::is_invocable_v<Callable &, std::string_view, State &...>) {
        return callable(job.input(), state...);
    } else {
        static_assert(std::is_invocable_v<Callable &, State &...>,
                      "a handler takes a tymeac::Job &, a std::string_view or neither, and then a "
                      "reference to the state if its open hook returns one");
        return callable(state...);
    }
}

// The closures of one queue, in a list of those that its scheduler keeps alive.
struct Kept {
    virtual ~Kept() = default;
    Kept *next = nullptr;
};

// The closures, and the three C functions that take them as `user_data`.
template <class Handler, class Open = Nothing, class Close = Nothing> class Queue : public Kept {
  public:
    explicit Queue(Handler handler, Open open = {}, Close close = {})
        : handler_(std::move(handler)), open_(std::move(open)), close_(std::move(close)) {}

    static int on_open(tymeac_job *handle, void *queue, void **state) {
        Job job(handle);
        Open &open = static_cast<Queue *>(queue)->open_;
        return run(handle, [&] {
            if constexpr (std::is_void_v<State>)
                offer(open, job);
            else
                *state = new State(offer(open, job));
        });
    }

    static int on_job(tymeac_job *handle, void *queue) {
        Job job(handle);
        Handler &handler = static_cast<Queue *>(queue)->handler_;
        return run(handle, [&]() -> decltype(auto) {
            if constexpr (std::is_void_v<State>) {
                return offer(handler, job);
            } else {
                auto *state = static_cast<State *>(tymeac_job_state(handle));
                if (!state)
                    throw Error("the queue was used before add_queue had set its hooks");
                return offer(handler, job, *state);
            }
        });
    }

    static void on_close(void *queue, [[maybe_unused]] void *state) {
        Close &close = static_cast<Queue *>(queue)->close_;
        auto report = report_from("exception in a close hook");
        if constexpr (std::is_void_v<State>) {
            guard([&] { static_cast<void>(close()); }, report);
        } else {
            guard([&] { static_cast<void>(close(*static_cast<State *>(state))); }, report);
            guard([&] { delete static_cast<State *>(state); }, report);
        }
    }

  private:
    using State = std::decay_t<decltype(offer(std::declval<Open &>(), std::declval<Job &>()))>;

    Handler handler_;
    Open open_;
    Close close_;
};

template <class... Closures> auto *new_queue(Closures... closures) {
    return new Queue<Closures...>(std::move(closures)...);
}

} // namespace detail

#ifndef TYMEAC_PLUGIN_H

// Owns a scheduler, and its queues' closures. Destroying it shuts it down with no limit.
class Scheduler : public SchedulerRef {
  public:
    Scheduler() : SchedulerRef(detail::check(tymeac_new(nullptr))) {}
    explicit Scheduler(std::string_view name)
        : SchedulerRef(detail::check(tymeac_new(detail::Text(name)))) {}
    static Scheduler from_file(std::string_view path) {
        return Scheduler(tymeac_new_from_file(detail::Text(path)), Adopted{});
    }
    // A client of one in another process. Its shutdown only waits for its own requests.
    static Scheduler connect(std::string_view name) {
        return Scheduler(tymeac_connect(detail::Text(name)), Adopted{});
    }
    Scheduler(Scheduler &&other) noexcept
        : SchedulerRef(std::exchange(other.handle_, nullptr)),
          kept_(other.kept_.exchange(nullptr)) {}
    Scheduler &operator=(Scheduler other) noexcept {
        std::swap(handle_, other.handle_);
        other.kept_ = kept_.exchange(other.kept_);
        return *this;
    }
    ~Scheduler() {
        if (!handle_)
            return;
        // A thread that is left may yet use the closures. They stay reachable, for leak checkers.
        static std::atomic<detail::Kept *> left_behind{nullptr};
        bool is_quiet = tymeac_shutdown(handle_, -1) == TYMEAC_OK;
        while (detail::Kept *queue = kept_) {
            kept_ = queue->next;
            is_quiet ? delete queue : keep(queue, left_behind);
        }
        tymeac_free(handle_);
    }

    // `handler` takes a Job &, the input or neither. It returns the output or nothing, and fails
    // by throwing. Thread workers share the one closure, and each process has a copy.
    //
    // `open` takes the same, with the `config` option for its input. Whatever it returns is the
    // worker's state: `handler` gets that as a last argument, and so does `close`, before the
    // state is destroyed.
    template <class Handler, class Open = detail::Nothing, class Close = detail::Nothing>
    Function add_queue(std::string_view name, tymeac_isolation isolation, Handler handler,
                       Open open = {}, Close close = {}) {
        using Queue = detail::Queue<Handler, Open, Close>;
        auto queue = std::make_unique<Queue>(std::move(handler), std::move(open), std::move(close));
        detail::Text text(name);
        detail::check(tymeac_add_queue(handle_, text, isolation, Queue::on_job, queue.get()));
        keep(queue.release(), kept_);
        if constexpr (!std::is_same_v<Queue, detail::Queue<Handler>>)
            detail::check(tymeac_set_hooks(handle_, text, Queue::on_open, Queue::on_close));
        return (*this)[name];
    }
    Function add_plugin_queue(std::string_view name, tymeac_isolation isolation,
                              std::string_view library, std::string_view symbol) {
        detail::check(tymeac_add_plugin_queue(handle_, detail::Text(name), isolation,
                                              detail::Text(library), detail::Text(symbol)));
        return (*this)[name];
    }
    Function add_remote_queue(std::string_view name, std::string_view url,
                              std::string_view target) {
        detail::check(tymeac_add_remote_queue(handle_, detail::Text(name), detail::Text(url),
                                              detail::Text(target)));
        return (*this)[name];
    }
    Function add_function(std::string_view name, const std::vector<std::string_view> &queues) {
        Names names(queues);
        detail::check(
            tymeac_add_function(handle_, detail::Text(name), names.pointers.data(), queues.size()));
        return (*this)[name];
    }
    void set_after(std::string_view function, std::string_view queue,
                   const std::vector<std::string_view> &earlier) {
        Names names(earlier);
        detail::check(tymeac_set_after(handle_, detail::Text(function), detail::Text(queue),
                                       names.pointers.data(), earlier.size()));
    }

    void start() { detail::check(tymeac_start(handle_)); }
    // False if a thread is left in a handler or a callback. Its closure stays alive, and whatever
    // that refers to must too.
    bool shutdown(Timeout grace = forever) {
        return detail::check(tymeac_shutdown(handle_, grace.milliseconds())) == TYMEAC_OK;
    }
    void reload(std::string_view queue) {
        detail::check(tymeac_reload(handle_, detail::Text(queue), nullptr));
    }
    void reload(std::string_view queue, std::string_view library) {
        detail::check(tymeac_reload(handle_, detail::Text(queue), detail::Text(library)));
    }

    std::string stack(std::string_view queue, std::uint64_t worker_id) const {
        return detail::take(tymeac_stack(handle_, detail::Text(queue), worker_id));
    }

    // `listener` takes a const tymeac_event &.
    template <class Listener> void on_event(Listener listener) {
        struct Held : detail::Kept {
            explicit Held(Listener &&given) : listener(std::move(given)) {}
            Listener listener;
        };
        auto held = std::make_unique<Held>(std::move(listener));
        auto tell = [](const tymeac_event *event, void *self) {
            detail::guard([&] { static_cast<Held *>(self)->listener(*event); },
                          detail::report_from("exception in an event listener"));
        };
        detail::check(tymeac_on_event(handle_, tell, held.get()));
        keep(held.release(), kept_);
    }

  private:
    struct Adopted {};
    Scheduler(tymeac_scheduler *made, Adopted) : SchedulerRef(detail::check(made)) {}

    struct Names {
        explicit Names(const std::vector<std::string_view> &names)
            : texts(names.begin(), names.end()), pointers(texts.begin(), texts.end()) {}

        std::vector<detail::Text> texts;
        std::vector<const char *> pointers;
    };

    // With no lock, which a fork could leave held.
    static void keep(detail::Kept *queue, std::atomic<detail::Kept *> &list) noexcept {
        queue->next = list;
        while (!list.compare_exchange_weak(queue->next, queue))
            continue;
    }

    std::atomic<detail::Kept *> kept_{nullptr};
};

#else

// TYMEAC_EXPORT(symbol, handler), TYMEAC_EXPORT(symbol, handler, open) or
// TYMEAC_EXPORT(symbol, handler, open, close), outside any function, with what add_queue takes.
// The closures are made when the first worker opens, and never destroyed: a stuck thread may be in
// them at exit.
#define TYMEAC_EXPORT(symbol, ...)                                                                 \
    static auto *tymeac_queue_##symbol() {                                                         \
        static auto *tymeac_queue = ::tymeac::detail::new_queue(__VA_ARGS__);                      \
        return tymeac_queue;                                                                       \
    }                                                                                              \
    extern "C"                                                                                     \
        [[gnu::visibility("default")]] int symbol##_open(tymeac_job *job, void *, void **state) {  \
        int code = ::tymeac::detail::run(job, [] { tymeac_queue_##symbol(); });                    \
        return code ? code                                                                         \
                    : tymeac_queue_##symbol()->on_open(job, tymeac_queue_##symbol(), state);       \
    }                                                                                              \
    extern "C" [[gnu::visibility("default")]] void symbol##_close(void *, void *state) {           \
        tymeac_queue_##symbol()->on_close(tymeac_queue_##symbol(), state);                         \
    }                                                                                              \
    extern "C" [[gnu::visibility("default")]] int symbol(tymeac_job *job, void *) {                \
        return tymeac_queue_##symbol()->on_job(job, tymeac_queue_##symbol());                      \
    }                                                                                              \
    static_assert(true, "a semicolon follows")

#endif

} // namespace linked
} // namespace tymeac

#endif
