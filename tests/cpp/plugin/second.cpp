// A later build of the plugin, to reload.

#include <tymeac_plugin.h>

#include <tymeac.hpp>

TYMEAC_EXPORT(count, [] { return "the second build"; });
