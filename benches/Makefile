# Builds one program for each native contender: the shared harness, linked with that one pool.
# run.py names the programs that it needs, and sets PREFIX for Tymeac's.

OUT ?= ../build/bench
FLAGS := -O2 -Wall -Wextra -Werror -pthread
HEADERS := $(wildcard native_pools/*.h)
HARNESS := native_pools/main.c $(patsubst %,$(OUT)/%.o,workloads rates latencies handlers chores finisher)
RUST_POOLS := $(OUT)/cargo/release/librust_pools.a
TYMEAC = PKG_CONFIG_PATH="$(PREFIX)/lib/pkgconfig" pkg-config tymeac

PEERS := $(addprefix $(OUT)/,tbb asio glib rayon tokio prefork)
OURS := $(addprefix $(OUT)/,tymeac_thread tymeac_process)

OVER_NATS := $(addprefix $(OUT)/,nats_bare nats_served nats_remote)

.PHONY: peers always
peers: $(PEERS)

$(PEERS) $(OURS) $(OVER_NATS): $(OUT)/%: $(HARNESS) $(HEADERS)
	$(CC) $(FLAGS) -DPOOL=pool_$* -o $@ $(filter-out %.h,$^) $(POOL_LIBS)

$(OUT)/tbb: $(OUT)/tbb.o
$(OUT)/tbb: POOL_LIBS = $$(pkg-config --libs tbb) -lstdc++

$(OUT)/asio: $(OUT)/asio.o
$(OUT)/asio: POOL_LIBS = -lstdc++

$(OUT)/glib: $(OUT)/glib.o
$(OUT)/glib: POOL_LIBS = $$(pkg-config --libs glib-2.0)
$(OUT)/glib.o: POOL_FLAGS = $$(pkg-config --cflags glib-2.0)

$(OUT)/rayon $(OUT)/tokio: $(RUST_POOLS)
$(OUT)/rayon $(OUT)/tokio: POOL_LIBS = -ldl -lm

$(OUT)/prefork: $(OUT)/prefork.o

$(OURS): $(OUT)/tymeac.o | $(OUT)/increment.so
$(OURS): POOL_LIBS = $$($(TYMEAC) --libs)

$(OVER_NATS): $(OUT)/over_nats.o | $(OUT)/increment.so
$(OVER_NATS): POOL_LIBS = $$($(TYMEAC) --libs) -lnats
$(OUT)/increment.so: over_nats/increment.c | $(OUT)
	$(CC) $(FLAGS) -shared -fPIC $$($(TYMEAC) --cflags) -o $@ $<

$(OUT)/tymeac.o $(OUT)/over_nats.o: POOL_FLAGS = $$($(TYMEAC) --cflags) \
	-DPLUGIN='"$(OUT)/increment.so"'
# PREFIX may name another installation than last time.
$(OUT)/tymeac.o $(OUT)/over_nats.o: always

$(OUT)/%.o: native_pools/%.c $(HEADERS) | $(OUT)
	$(CC) $(FLAGS) -DNDEBUG $(POOL_FLAGS) -c -o $@ $<

$(OUT)/%.o: native_pools/%.cpp $(HEADERS) | $(OUT)
	$(CXX) $(FLAGS) -DNDEBUG -std=c++17 -c -o $@ $<

$(RUST_POOLS): always
	cargo build --quiet --release --locked --manifest-path native_pools/rust/Cargo.toml \
		--target-dir $(OUT)/cargo

$(OUT):
	mkdir -p $@
