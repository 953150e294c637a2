// A library that a plugin links, and ships beside itself.

const char *vendor_name(void) { return "vendor"; }

void vendor_falls(void) { __builtin_trap(); }
