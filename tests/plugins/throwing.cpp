// A plugin whose vendor's code throws, with nothing to catch it.

#include <stdexcept>

#include <tymeac_plugin.h>

static void vendor_lookup() { throw std::out_of_range("no such tariff"); }

extern "C" int rate(tymeac_job *, void *) {
    vendor_lookup();
    return 0;
}
