// A plugin with each kind of export.

#include <tymeac_plugin.h>

#include <tymeac.hpp>

static std::string twice(std::string_view number) {
    return std::to_string(2 * std::stoi(std::string(number)));
}
TYMEAC_EXPORT(twice, twice);

TYMEAC_EXPORT(count, [step = std::make_unique<int>(5), sum = 0]() mutable {
    return std::to_string(sum += *step);
});

TYMEAC_EXPORT(unmade, [limit = std::stoi("no number")] { return std::to_string(limit); });

struct Greeter {
    std::string greeting;
    tymeac::Storage storage;
};
TYMEAC_EXPORT(
    greet,
    [](std::string_view name, Greeter &greeter) {
        return greeter.greeting + ", " + std::string(name);
    },
    [](tymeac::Job &job) {
        return Greeter{std::string(job.input()), job.scheduler().storage()};
    },
    [](Greeter &greeter) { greeter.storage.set("closed", greeter.greeting); });

TYMEAC_EXPORT(forward, [](tymeac::Job &job) {
    tymeac::Request request = job.scheduler()[job.input()].submit("4");
    request.on_done([job = job.defer()](tymeac::RequestRef ended) mutable {
        job.finish_with([&] { return ended.output(); });
    });
});
