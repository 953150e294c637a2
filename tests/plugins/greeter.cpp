// A plugin in C++, with what that brings: constructors, exceptions, thread-locals, mangled names,
// and statics of inline functions.

#include <stdexcept>
#include <string>

#include <tymeac_plugin.h>

#ifndef GREETING
#define GREETING "hello"
#endif

inline const std::string &greeting() {
    static const std::string text = GREETING;
    return text;
}

static const std::string separator = ", ";

extern "C" int greet(tymeac_job *job, void *) try {
    tymeac_bytes name = tymeac_job_input(job);
    if (name.len == 0)
        throw std::invalid_argument("nobody is there");
    thread_local std::string reply;
    reply = greeting() + separator + std::string(name.data, name.data + name.len);
    return tymeac_job_reply(job, reply.data(), reply.size());
} catch (const std::exception &error) {
    return tymeac_job_fail(job, error.what());
}

int mangled(tymeac_job *job, void *user_data) { return greet(job, user_data); }
