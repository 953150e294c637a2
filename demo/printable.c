#include "printable.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <wctype.h>

const char *printable(const char *name) {
    static char text[PATH_MAX];
    size_t used = 0;
    while (*name && used + MB_LEN_MAX < sizeof text) {
        wchar_t character;
        int len = mbtowc(&character, name, MB_LEN_MAX);
        if (len > 0 && iswprint(character)) {
            memcpy(text + used, name, len);
            used += len;
        } else {
            text[used++] = '?';
        }
        name += len > 0 ? len : 1;
    }
    text[used] = '\0';
    return text;
}
