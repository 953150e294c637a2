// Makes file names safe to show on a terminal.

#ifndef PRINTABLE_H
#define PRINTABLE_H

// The name with "?" for each control character and stray byte. It lasts until the next call.
const char *printable(const char *name);

#endif
