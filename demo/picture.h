// The risky code of the demo: JPEG decoding that may end or hang its process.

#ifndef PICTURE_H
#define PICTURE_H

// decode.py repeats this layout.
struct picture {
    unsigned width, height;
    unsigned mean_colour; // 0xRRGGBB
};

// Decodes a file. Returns NULL, or what is wrong with the file in words that last until the next
// call. If libjpeg cannot go on, it does not return at all: it calls exit(1).
const char *picture_decode(const char *path, struct picture *picture);

#endif
