/* Fails each allocation in turn while the engine reads, reports and saves a
 * sample of every format. The linker sends our code's allocations here; those
 * of yajl and protobuf-c come too, since we give them their allocators. */
#include "fuzz/watch.h"

#include <check.h>
#include <errno.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

static struct {
  long calls, fails_from, fails_to;
  long live; /* blocks */
} heap;

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *old, size_t size);
void *__real_reallocarray(void *old, size_t count, size_t size);
void __real_free(void *block);

static bool grants(const void *old) {
  heap.calls++;
  if (heap.calls >= heap.fails_from && heap.calls <= heap.fails_to) {
    errno = ENOMEM;
    return false;
  }
  heap.live += old == NULL;
  return true;
}

void *__wrap_malloc(size_t size) {
  return grants(NULL) ? __real_malloc(size) : NULL;
}
void *__wrap_calloc(size_t count, size_t size) {
  return grants(NULL) ? __real_calloc(count, size) : NULL;
}
void *__wrap_realloc(void *old, size_t size) {
  return grants(old) ? __real_realloc(old, size) : NULL;
}
void *__wrap_reallocarray(void *old, size_t count, size_t size) {
  return grants(old) ? __real_reallocarray(old, count, size) : NULL;
}
void __wrap_free(void *block) {
  heap.live -= block != NULL;
  __real_free(block);
}

/* Cases in tests/data. The empty name stands for SNAPSHOT. */
static const char *const samples[] = {"",
                                      "debug-full-health",
                                      "events-graph-info",
                                      "events-keras-fit",
                                      "events-restart",
                                      "hf-resumed-failed",
                                      "lightning-csv",
                                      "lightning-tensorboard",
                                      "logged-keras",
                                      "logged-mlflow",
                                      "logged-mmengine",
                                      "logged-wandb",
                                      "ray-1.13-tune-function",
                                      "ray-2.54-train-v1-failed",
                                      "ray-2.54-train-v2",
                                      "saved-accelerate",
                                      "saved-deepspeed",
                                      "saved-distributed",
                                      "saved-megatron",
                                      "saved-orbax",
                                      "saved-sharded",
                                      "saved-torch-steps",
                                      "tfckpt-keras",
                                      "tfckpt-manager",
                                      "torch-summary"};

#define SNAPSHOT                                                               \
  "{\"version\": 1, \"time\": 1798216890, \"state\": \"failed\","              \
  " \"exception\": {\"text\": \"KeyError: 1\","                                \
  "  \"frames\": [[\"train.py\", 52, \"main\", \"step()\"]]},"                 \
  " \"samplers\": [{\"name\": \"wait\", \"labels\": {\"phase\": \"train\"},"   \
  "  \"num\": 2, \"sum\": 6, \"min\": 1, \"max\": 5,"                          \
  "  \"bucket_limit\": [2, 1e308], \"bucket\": [1, 1]}]}"

static char home[] = "/dev/shm/mltrain-allocation-XXXXXX";

static void write_file(const char *path, const char *text) {
  FILE *out = fopen(path, "w");
  REQUIRE(out && fputs(text, out) >= 0 && fclose(out) == 0);
}

static void set_up(void) {
  REQUIRE(mkdtemp(home) && chdir(home) == 0);
  REQUIRE(mkdir("runs", 0700) == 0 && mkdir("later", 0700) == 0 &&
          mkdir("snapshot", 0700) == 0);
  write_file("later/metrics.csv", "step,loss\n1,0.25\n");
  write_file("snapshot/mltrain.trainer-01.4711.json", SNAPSHOT);
}

static void tear_down(void) {
  const char *made[] = {"later/metrics.csv",
                        "later",
                        "snapshot/mltrain.trainer-01.4711.json",
                        "snapshot",
                        "runs/sample",
                        "runs/later",
                        "runs",
                        home};
  for (size_t i = 0; i < MLT_LEN(made); i++)
    remove(made[i]);
}

static struct outcome {
  bool has_started, has_warned, has_blamed_memory, sees_later_run;
  uint64_t series; /* a hash of the names and values in one report */
  size_t points, tracebacks;
  long calls, leaks;
} outcome;

static void on_gauge(struct watch *watch, const struct mlt_gauge *gauge) {
  (void)watch;
  outcome.sees_later_run |= !strcmp(gauge->instance, "later") &&
                            !strcmp(gauge->type_instance, "step");
  /* Durations and the plugin's own health depend on when a file was read. */
  if (!strcmp(gauge->plugin, "mltrain") || !strcmp(gauge->type, "duration"))
    return;
  uint64_t hash = mlt_hash_text(MLT_HASH_START, gauge->instance);
  hash = mlt_hash_text(hash, gauge->type_instance);
  outcome.series += mlt_hash(hash, &gauge->value, sizeof gauge->value);
}

static void (*check_log)(void *, enum mlt_level, const char *);

/* A warning that blames a sound file would send its reader the wrong way, so
 * only one about memory excuses a loss. */
static void on_log(void *context, enum mlt_level level, const char *message) {
  check_log(context, level, message);
  if (level <= MLT_WARNING && strstr(message, "memory"))
    outcome.has_blamed_memory = true;
}

/* Memory is back for the later polls, and a new run appears. */
static void recover(struct watch *watch) {
  watch_poll(watch, 100);
  outcome.series = 0;
  watch_poll(watch, 100);
  outcome.points = watch->points;
  outcome.tracebacks = watch->tracebacks;
  outcome.has_warned = watch->warnings;
  uint64_t series = outcome.series;
  REQUIRE(symlink("../later", "runs/later") == 0);
  watch_poll(watch, 100);
  REQUIRE(unlink("runs/later") == 0);
  outcome.series = series;
}

static struct outcome run(bool all_points, long fails_from, long fails_to) {
  struct watch watch;
  outcome = (struct outcome){0};
  heap = (__typeof__(heap)){0, fails_from, fails_to, 0};
  if (watch_init(&watch, "runs")) {
    watch.config.follow_symlinks = true;
    watch.config.all_points = all_points;
    watch.on_gauge = on_gauge;
    check_log = watch.output.log;
    watch.output.log = on_log;
    outcome.has_started = watch_start(&watch);
  }
  if (outcome.has_started) {
    watch_poll(&watch, 0);
    mlt_engine_free(watch_successor(&watch));
  }
  outcome.calls = heap.calls;
  heap.fails_to = 0;
  if (outcome.has_started)
    recover(&watch);
  watch_clear(&watch);
  outcome.leaks = heap.live;
  return outcome;
}

static const char *flaw_of(const struct outcome *got,
                           const struct outcome *want) {
  if (got->leaks)
    return "a leak";
  if (!got->has_started)
    return NULL;
  if (!got->sees_later_run)
    return "a later run is not read";
  bool is_whole = got->series == want->series && got->points == want->points &&
                  got->tracebacks == want->tracebacks;
  if (!is_whole && !got->has_blamed_memory)
    return "a loss with no message about memory";
  return NULL;
}

static void sweep(const char *sample, bool all_points, bool stays_out) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s", *sample ? DATA : "../snapshot", sample);
  unlink("runs/sample");
  unlink("runs/later");
  ck_assert_int_eq(symlink(path, "runs/sample"), 0);
  struct outcome want = run(all_points, 0, 0);
  ck_assert(want.series && want.sees_later_run && !want.has_warned);
  ck_assert_int_eq(want.leaks, 0);

  for (long n = 1; n <= want.calls; n++) {
    struct outcome got = run(all_points, n, stays_out ? LONG_MAX : n);
    const char *flaw = flaw_of(&got, &want);
    if (flaw)
      ck_abort_msg("%s: %s after allocation %ld of %ld failed", path, flaw, n,
                   want.calls);
  }
}

START_TEST(survives_one_failure) { sweep(samples[_i], true, false); }
END_TEST

START_TEST(survives_failure_until_the_next_poll) {
  sweep(samples[_i], false, true);
}
END_TEST

int main(void) {
  TCase *tests = tcase_create("allocation");
  tcase_add_unchecked_fixture(tests, set_up, tear_down);
  tcase_set_timeout(tests, 300);
  tcase_add_loop_test(tests, survives_one_failure, 0, MLT_LEN(samples));
  tcase_add_loop_test(tests, survives_failure_until_the_next_poll, 0,
                      MLT_LEN(samples));
  Suite *suite = suite_create("allocation");
  suite_add_tcase(suite, tests);
  SRunner *runner = srunner_create(suite);
  srunner_run_all(runner, CK_ENV);
  int failed = srunner_ntests_failed(runner);
  srunner_free(runner);
  return failed != 0;
}
