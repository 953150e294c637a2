// Decodes with libjpeg, whose default answer to an error is exit(1). It knows nothing of Tymeac.

#include "picture.h"
#include "printable.h"

#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <jpeglib.h>

static char warning[JMSG_LENGTH_MAX];

// libjpeg only warns about some damage, such as a missing end, and makes up the lost pixels.
static void keep_first_warning(j_common_ptr jpeg, int level) {
    if (level < 0 && jpeg->err->num_warnings++ == 0)
        jpeg->err->format_message(jpeg, warning);
}

// Workers share standard error, so add the file's name to what libjpeg says before it exits.
static void print_last_words(j_common_ptr jpeg) {
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    fprintf(stderr, "    (libjpeg exits on %s: %s)\n", printable(jpeg->client_data), message);
}

// One of a pixel's red, green and blue.
static unsigned channel(j_decompress_ptr jpeg, const JSAMPLE *pixel, int c) {
    if (jpeg->out_color_space == JCS_RGB)
        return pixel[c];
    if (jpeg->saw_Adobe_marker) // Adobe's CMYK is inverted.
        return pixel[c] * pixel[3] / 255;
    return (255 - pixel[c]) * (255 - pixel[3]) / 255;
}

static unsigned mean_colour(j_decompress_ptr jpeg) {
    JDIMENSION row_size = jpeg->output_width * jpeg->output_components;
    JSAMPARRAY row = jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, row_size, 1);
    uint64_t sum[3] = {0};
    while (jpeg->output_scanline < jpeg->output_height) {
        jpeg_read_scanlines(jpeg, row, 1);
        for (JDIMENSION x = 0; x < row_size; x += jpeg->output_components)
            for (int c = 0; c < 3; c++)
                sum[c] += channel(jpeg, row[0] + x, c);
    }
    uint64_t pixels = (uint64_t)jpeg->output_width * jpeg->output_height;
    return (sum[0] / pixels) << 16 | (sum[1] / pixels) << 8 | (sum[2] / pixels);
}

const char *picture_decode(const char *path, struct picture *picture) {
    struct stat info;
    if (stat(path, &info) == 0 && !S_ISREG(info.st_mode))
        return "Not a regular file";
    FILE *file = fopen(path, "rb");
    if (!file)
        return strerror(errno);

    struct jpeg_error_mgr errors;
    struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&errors)};
    errors.emit_message = keep_first_warning;
    errors.output_message = print_last_words;
    jpeg_create_decompress(&jpeg);
    jpeg.client_data = (void *)path;
    jpeg.mem->max_memory_to_use = 1L << 30; // A damaged header can ask for tens of gigabytes.

    jpeg_stdio_src(&jpeg, file);
    jpeg_read_header(&jpeg, TRUE);
    if (jpeg.out_color_space != JCS_CMYK) // libjpeg converts all but CMYK.
        jpeg.out_color_space = JCS_RGB;
    jpeg_start_decompress(&jpeg);
    *picture = (struct picture){jpeg.output_width, jpeg.output_height, mean_colour(&jpeg)};
    jpeg_finish_decompress(&jpeg);

    jpeg_destroy_decompress(&jpeg);
    fclose(file);
    return errors.num_warnings ? warning : NULL;
}
