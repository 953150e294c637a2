// Writes 200 JPEG files into the current folder. Each one's name says what it is, and every 25th
// is damaged in a way of its own.

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jpeglib.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

enum marker { FRAME = 0xc0, HUFFMAN_TABLE = 0xc4, END = 0xd9, SCAN = 0xda };
enum damage { EMPTY, ZERO_WIDTH, SCRAMBLED, HTML, HEADER_CUT, TRUNCATED, ENDLESS, BAD_TABLE };

static const char *const DAMAGE_NAMES[] = {"empty",      "zero-width", "scrambled", "html",
                                           "header-cut", "truncated",  "endless",   "bad-table"};

static const struct style {
    const char *name;
    J_COLOR_SPACE space;
    int components;
    boolean progressive;
    int colour[4];
} STYLES[] = {
    {"red", JCS_RGB, 3, FALSE, {200, 40, 40}},
    {"green", JCS_RGB, 3, FALSE, {40, 160, 60}},
    {"blue-progressive", JCS_RGB, 3, TRUE, {40, 80, 200}},
    {"grey", JCS_GRAYSCALE, 1, FALSE, {128}},
    {"orange-cmyk", JCS_CMYK, 4, FALSE, {240, 160, 40, 204}},
};

struct bytes {
    unsigned char *data;
    unsigned long len;
};

// A picture of stripes that are `contrast` lighter and darker than the style's colour.
static struct bytes encode(const struct style *style, int width, int height, int contrast) {
    struct bytes out = {NULL, 0};
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    jpeg_create_compress(&jpeg);
    jpeg_mem_dest(&jpeg, &out.data, &out.len);
    jpeg.image_width = width;
    jpeg.image_height = height;
    jpeg.in_color_space = style->space;
    jpeg.input_components = style->components;
    jpeg_set_defaults(&jpeg);
    if (style->progressive)
        jpeg_simple_progression(&jpeg);

    jpeg_start_compress(&jpeg, TRUE);
    JSAMPLE row[width * style->components];
    for (int y = 0; y < height; y++) {
        JSAMPLE *sample = row;
        for (int x = 0; x < width; x++)
            for (int c = 0; c < style->components; c++)
                *sample++ = style->colour[c] + ((x + y) / 20 % 2 ? contrast : -contrast);
        jpeg_write_scanlines(&jpeg, (JSAMPROW[]){row}, 1);
    }
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    return out;
}

static unsigned char *find_last(struct bytes jpeg, enum marker marker) {
    unsigned char *at = jpeg.data + jpeg.len - 2;
    while (at[0] != 0xff || at[1] != marker)
        at--;
    return at;
}

// A small file that takes minutes: each of its scans is a few bytes and a pass over every pixel.
static void write_endless(FILE *file) {
    struct bytes jpeg = encode(&(struct style){"", JCS_GRAYSCALE, 1, TRUE, {128}}, 4096, 4096, 0);
    unsigned char *scan = find_last(jpeg, SCAN), *end = find_last(jpeg, END);
    fwrite(jpeg.data, 1, scan - jpeg.data, file);
    for (int i = 0; i < 20000; i++)
        fwrite(scan, 1, end - scan, file);
    fwrite(end, 1, 2, file);
    free(jpeg.data);
}

static void write_damaged(FILE *file, struct bytes jpeg, enum damage damage) {
    switch (damage) {
    case EMPTY:
        return;
    case HTML:
        fputs("<h1>404 Not Found</h1>\n", file);
        return;
    case ENDLESS:
        write_endless(file);
        return;
    case ZERO_WIDTH:
        memset(find_last(jpeg, FRAME) + 7, 0, 2);
        break;
    case BAD_TABLE:
        memset(find_last(jpeg, HUFFMAN_TABLE) + 5, 200, 16);
        break;
    case SCRAMBLED:
        memset(jpeg.data + jpeg.len / 2, 0xff, jpeg.len / 4);
        jpeg.data[jpeg.len / 2 + jpeg.len / 4] = 0;
        break;
    case HEADER_CUT:
        jpeg.len = 100;
        break;
    case TRUNCATED:
        jpeg.len /= 2;
        break;
    }
    fwrite(jpeg.data, 1, jpeg.len, file);
}

int main(void) {
    for (int number = 1; number <= 200; number++) {
        const struct style *style = &STYLES[number % COUNT(STYLES)];
        boolean damaged = number % 25 == 0;
        enum damage damage = (number - 1) / 25;

        char name[64];
        snprintf(name, sizeof name, "%03d-%s%s.jpg", number, damaged ? "damaged-" : "",
                 damaged ? DAMAGE_NAMES[damage] : style->name);
        FILE *file = fopen(name, "wb");
        if (!file)
            err(1, "%s", name);

        struct bytes jpeg = encode(style, 320 + 2 * number, 240 + number, 12);
        if (damaged)
            write_damaged(file, jpeg, damage);
        else
            fwrite(jpeg.data, 1, jpeg.len, file);
        free(jpeg.data);
        if (ferror(file) || fclose(file) != 0)
            err(1, "%s", name);
    }
    return 0;
}
