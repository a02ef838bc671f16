ACLOCAL_AMFLAGS = -I m4
AM_DISTCHECK_CONFIGURE_FLAGS = --enable-werror

# collectd's config.h overwrites VERSION and PACKAGE_*, so ours has its own name.
DEFS = -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DMLT_VERSION='"$(PACKAGE_VERSION)"'
AM_CPPFLAGS = -I$(srcdir)/src $(PROTOBUF_C_CFLAGS) $(YAJL_CFLAGS) $(CURL_CFLAGS)
AM_CFLAGS = -std=gnu11 -Wall -Wextra -Wshadow $(WERROR) $(SANITIZE) -pthread \
	-fvisibility=hidden -fno-math-errno
AM_LDFLAGS = $(SANITIZE) -pthread

EXTRA_DIST = LICENSE README.md
CLEANFILES = $(BUILT_SOURCES)

# Schemas

protos = proto/debug.proto proto/event.proto proto/listener.proto proto/tensor.proto
EXTRA_DIST += $(protos)
BUILT_SOURCES = $(nodist_libcore_la_SOURCES) $(nodist_librelay_la_SOURCES)

proto/%.pb-c.c proto/%.pb-c.h: $(srcdir)/proto/%.proto
	$(AM_V_GEN)$(PROTOC_C) --proto_path=$(srcdir) --c_out=. $<

# The core, which knows nothing of collectd, and the relay

noinst_LTLIBRARIES = libcore.la librelay.la
libcore_la_SOURCES = \
	src/base/arena.c src/base/arena.h \
	src/base/bytes.h \
	src/base/clock.h \
	src/base/containers.c src/base/containers.h \
	src/base/crc32c.c src/base/crc32c.h \
	src/base/json.c src/base/json.h \
	src/base/ledger.h \
	src/base/log.h \
	src/base/number.c src/base/number.h \
	src/base/observation.h \
	src/base/text.c src/base/text.h \
	src/base/traceback.c src/base/traceback.h \
	src/engine/engine.c src/engine/engine.h \
	src/engine/group.c \
	src/engine/listing.c \
	src/engine/memory.c \
	src/engine/nodes.c \
	src/engine/read.c \
	src/engine/scan.c \
	src/engine/tree.h \
	src/engine/units.c \
	src/engine/visit.c \
	src/format/debug.c \
	src/format/event_decode.c src/format/event_decode.h \
	src/format/event_scan.c src/format/event_scan.h \
	src/format/events.c \
	src/format/format.c src/format/format.h \
	src/format/huggingface.c \
	src/format/keras.c \
	src/format/lightning_checkpoint.c \
	src/format/lightning_csv.c \
	src/format/list.c src/format/list.h \
	src/format/pickle.c src/format/pickle.h \
	src/format/ray_checkpoint.c \
	src/format/ray_error.c \
	src/format/ray_experiment.c \
	src/format/ray_result.c \
	src/format/save.c src/format/save.h \
	src/format/snapshot.c \
	src/format/tensor.c src/format/tensor.h \
	src/format/tf_checkpoints.c \
	src/io/lines.c \
	src/io/process.c src/io/process.h \
	src/io/records.c \
	src/io/root.c src/io/root.h \
	src/io/state.c src/io/state.h \
	src/io/tail.h \
	src/io/window.c src/io/window.h \
	src/model/alerts.c \
	src/model/checkpoints.c src/model/checkpoints.h \
	src/model/config.c src/model/config.h \
	src/model/context.c src/model/context.h \
	src/model/dump.c src/model/dump.h \
	src/model/dump_traceback.c \
	src/model/gaps.c src/model/gaps.h \
	src/model/job.c src/model/job.h \
	src/model/join.c \
	src/model/names.c src/model/names.h \
	src/model/output.h \
	src/model/progress.c src/model/progress.h \
	src/model/report.c \
	src/model/review.c \
	src/model/sampler.c src/model/sampler.h \
	src/model/series.c src/model/series.h \
	src/model/slowdown.c src/model/slowdown.h \
	src/model/source.c src/model/source.h \
	src/model/state.c \
	src/model/tags.c src/model/tags.h \
	src/model/tally.c src/model/tally.h \
	src/model/values.c
nodist_libcore_la_SOURCES = \
	proto/debug.pb-c.c proto/debug.pb-c.h \
	proto/event.pb-c.c proto/event.pb-c.h \
	proto/tensor.pb-c.c proto/tensor.pb-c.h
libcore_la_LIBADD = $(PROTOBUF_C_LIBS) $(YAJL_LIBS) $(CSV_LIBS) -lm

librelay_la_SOURCES = \
	src/relay/grpc.c src/relay/grpc.h \
	src/relay/message.c src/relay/message.h \
	src/relay/sink.c src/relay/sink.h
nodist_librelay_la_SOURCES = proto/listener.pb-c.c proto/listener.pb-c.h
librelay_la_LIBADD = $(CURL_LIBS)

# The plugin. It is never unloaded, since a thread may hang in a dead mount.

plugin_LTLIBRARIES = mltrain.la
mltrain_la_SOURCES = \
	src/plugin/host.h \
	src/plugin/identity.c src/plugin/identity.h \
	src/plugin/keeper.c src/plugin/keeper.h \
	src/plugin/module.c \
	src/plugin/notify.c src/plugin/notify.h \
	src/plugin/options.c src/plugin/options.h \
	src/plugin/pacer.c src/plugin/pacer.h \
	src/plugin/settings.c src/plugin/settings.h \
	src/plugin/sinks.c src/plugin/sinks.h \
	src/plugin/watcher.c src/plugin/watcher.h \
	src/plugin/worker.c
mltrain_la_CPPFLAGS = $(AM_CPPFLAGS) $(COLLECTD_CFLAGS)
mltrain_la_LDFLAGS = $(AM_LDFLAGS) -module -avoid-version -Wl,-z,nodelete
mltrain_la_LIBADD = librelay.la libcore.la

# The command

bin_PROGRAMS = mltrain
mltrain_SOURCES = \
	src/cli/checkpoints.c \
	src/cli/cli.h \
	src/cli/explain.c \
	src/cli/export.c \
	src/cli/json_out.c src/cli/json_out.h \
	src/cli/load.c \
	src/cli/main.c \
	src/cli/runs.c \
	src/cli/table.c \
	src/cli/tracebacks.c \
	src/cli/values.c
mltrain_LDADD = libcore.la

# What is installed beside them

dist_man_MANS = docs/mltrain.1 docs/collectd-mltrain.5
doc_DATA = README.md
pagesdir = $(docdir)/docs
pages_DATA = $(wildcard $(srcdir)/docs/*.md $(srcdir)/docs/*.png)
examplesdir = $(docdir)/examples
examples_DATA = $(wildcard $(srcdir)/contrib/examples/*.conf)
examples_SCRIPTS = contrib/examples/notify-webhook
grafanadir = $(pkgdatadir)/grafana
grafana_DATA = $(wildcard $(srcdir)/contrib/grafana/*.json)
hookdir = $(pkgdatadir)/hook
hook_DATA = contrib/hook/MANIFEST.in contrib/hook/mltrain_hook.pth \
	contrib/hook/mltrain_hook.py contrib/hook/pyproject.toml contrib/hook/setup.py
sinkdir = $(pkgdatadir)/sink
sink_SCRIPTS = contrib/sink/mltrain_sink.py
EXTRA_DIST += contrib docs tests

# Whole directories are shipped, and the build has left its own files in them.
dist-hook:
	find $(distdir) \( -name __pycache__ -o -name '*.egg-info' -o -name .deps \
		-o -name .libs -o -name .dirstamp -o -name '*.o' -o -name '*.lo' \) \
		-prune -exec rm -rf {} +
	cd $(distdir) && rm -f $(EXTRA_PROGRAMS)

# Tests. `make check` runs the unit tests; `contrib/quickstart test` runs all.

check_PROGRAMS = test-core test-simulation test-allocation
TESTS = $(check_PROGRAMS)
check_LTLIBRARIES = libtest.la
test_cppflags = $(AM_CPPFLAGS) $(CHECK_CFLAGS) \
	-I$(srcdir)/tests -DDATA='"$(abs_srcdir)/tests/data"'
wrap_allocation = -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=reallocarray
test_libs = libtest.la libcore.la $(CHECK_LIBS)

libtest_la_SOURCES = \
	tests/unit/support.c tests/unit/support.h \
	tests/unit/world.c tests/unit/world.h
libtest_la_CPPFLAGS = $(test_cppflags)

test_core_SOURCES = \
	tests/unit/main.c \
	tests/unit/test_alerts.c \
	tests/unit/test_event_scan.c \
	tests/unit/test_framing.c \
	tests/unit/test_healthy_jobs.c \
	tests/unit/test_join.c \
	tests/unit/test_names.c \
	tests/unit/test_relay_message.c \
	tests/unit/test_sampler.c \
	tests/unit/test_state.c \
	tests/unit/test_text.c \
	tests/unit/test_values.c
test_core_CPPFLAGS = $(test_cppflags)
test_core_LDFLAGS = $(AM_LDFLAGS) $(wrap_allocation)
test_core_LDADD = librelay.la $(test_libs)

test_simulation_SOURCES = tests/unit/test_simulation.c
test_simulation_CPPFLAGS = $(test_cppflags)
test_simulation_LDADD = $(test_libs)

test_allocation_SOURCES = \
	tests/fuzz/watch.c tests/fuzz/watch.h \
	tests/unit/test_allocation.c
test_allocation_CPPFLAGS = $(test_cppflags)
test_allocation_LDFLAGS = $(AM_LDFLAGS) $(wrap_allocation),--wrap=free
test_allocation_LDADD = librelay.la libcore.la $(CHECK_LIBS)

EXTRA_PROGRAMS = tests/bench/probe tests/bench/workload
tests_bench_probe_LDADD = libcore.la
tests_bench_workload_LDADD = -lm
CLEANFILES += $(EXTRA_PROGRAMS)

test_environment = MLTRAIN_BUILD=$(abs_builddir) PYTHONDONTWRITEBYTECODE=1
pytest = $(test_environment) $(PYTHON) -m pytest -p no:cacheprovider

check-e2e: all
	$(pytest) $(PYTEST_FLAGS) $(srcdir)/tests/e2e
check-hook:
	$(pytest) $(PYTEST_FLAGS) $(srcdir)/tests/hook
check-frameworks: all
	$(test_environment) $(srcdir)/tests/frameworks/run
bench: all $(EXTRA_PROGRAMS)
	$(test_environment) $(PYTHON) $(srcdir)/tests/bench/bench.py $(BENCH_FLAGS)
soak: all
	$(test_environment) $(PYTHON) $(srcdir)/tests/soak/soak.py $(SOAK_FLAGS)
fuzz:
	$(test_environment) $(srcdir)/tests/fuzz/run $(FUZZ_FLAGS)
deb: dist
	$(srcdir)/contrib/build-deb $(distdir).tar.gz

.PHONY: check-e2e check-hook check-frameworks bench soak fuzz deb
