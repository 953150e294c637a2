# Decodes a folder of JPEG files from C, then from Python. `make demo` at the root runs this.

PREFIX ?= $(abspath ../build/prefix)
PYTHON ?= ../build/venv/bin/python
CFLAGS ?= -O2 -Wall -Wextra -Werror

OUT := ../build/demo
TYMEAC = $(shell PKG_CONFIG_PATH="$(PREFIX)/lib/pkgconfig" pkg-config --cflags --libs tymeac)
PICTURE := picture.c printable.c
HEADERS := picture.h printable.h

# The folder reaches the shell through the environment, so that its name may hold any character.
export FOLDER := $(or $(value JPEGS),$(OUT)/samples)
# The samples are small, and one of them hangs. Real photographs get the programs' longer default.
RUN_TIMEOUT ?= $(if $(value JPEGS),,500ms)

.PHONY: run programs samples

run: programs $(if $(value JPEGS),,samples)
	echo "== From C: demo/decode.c"
	$(OUT)/decode "$$FOLDER" $(RUN_TIMEOUT)
	echo
	echo "== From Python: demo/decode.py"
	"$(PYTHON)" decode.py "$$FOLDER" $(RUN_TIMEOUT)

programs: $(OUT)/decode $(OUT)/libpicture.so $(OUT)/make_samples

samples: $(OUT)/make_samples
	rm -rf $(OUT)/samples
	mkdir $(OUT)/samples
	cd $(OUT)/samples && ../make_samples

$(OUT)/decode: decode.c $(PICTURE) $(HEADERS) $(PREFIX)/include/tymeac.h | $(OUT)
	$(CC) $(CFLAGS) -o $@ decode.c $(PICTURE) $(TYMEAC) -ljpeg

$(OUT)/libpicture.so: $(PICTURE) $(HEADERS) | $(OUT)
	$(CC) $(CFLAGS) -shared -fPIC -o $@ $(PICTURE) -ljpeg

$(OUT)/make_samples: make_samples.c | $(OUT)
	$(CC) $(CFLAGS) -o $@ $< -ljpeg

$(OUT):
	mkdir -p $@
