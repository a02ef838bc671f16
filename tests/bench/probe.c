/* What bench.py cannot measure through the command.
 *   probe floor FILE...      reads and checksums records, and nothing else
 *   probe yajl FILE          parses JSON with empty callbacks
 *   probe live|retired DIR   prints CPU seconds, calls and values per idle poll
 */
#include "base/crc32c.h"
#include "engine/engine.h"

#include <stdio.h>
#include <yajl/yajl_parse.h>

static unsigned char buffer[1 << 20];

static int read_floor(const char *path) {
  FILE *in = fopen(path, "rb");
  if (!in)
    return 1;
  setbuf(in, NULL);
  size_t len = 0;
  for (size_t got;
       (got = fread(buffer + len, 1,
                    MLT_MIN(sizeof buffer - len, (size_t)1 << 17), in));) {
    len += got;
    size_t span = mlt_crc32c_sealed_span(buffer, len, sizeof buffer);
    memmove(buffer, buffer + span, len -= span);
  }
  fclose(in);
  return len != 0;
}

static int on_nothing(void *context) { return context == NULL; }
static int on_flag(void *context, int flag) { return !context || flag; }
static int on_number(void *context, const char *text, size_t len) {
  return !context || text[len];
}
static int on_text(void *context, const unsigned char *text, size_t len) {
  return !context || text[len];
}

static int parse(const char *path) {
  static const yajl_callbacks empty = {
      on_nothing, on_flag, NULL,       NULL,       on_number, on_text,
      on_nothing, on_text, on_nothing, on_nothing, on_nothing};
  FILE *in = fopen(path, "rb");
  if (!in)
    return 1;
  yajl_handle parser = yajl_alloc(&empty, NULL, NULL);
  yajl_config(parser, yajl_allow_multiple_values, 1);
  yajl_status status = yajl_status_ok;
  for (size_t got; !status && (got = fread(buffer, 1, 1 << 17, in));)
    status = yajl_parse(parser, buffer, got);
  yajl_free(parser);
  fclose(in);
  return status != yajl_status_ok;
}

static void count_gauge(void *count, const struct mlt_gauge *gauge) {
  (void)gauge;
  ++*(uint64_t *)count;
}

static void poll_once(struct mlt_engine *engine, struct mlt_time *now,
                      double later_s) {
  now->wall += later_s;
  now->mono += later_s;
  mlt_engine_scan(engine, *now);
  mlt_engine_read(engine, *now, INT64_MAX);
  mlt_engine_report(engine);
  struct mlt_health_figures health = mlt_engine_health(engine);
  mlt_engine_report_health(engine, &health, 0);
}

static int poll_idle(const char *path, bool is_retired) {
  enum { POLLS = 16 }; /* one round of the longest stride */
  struct mlt_config config;
  uint64_t gauges = 0;
  struct mlt_output output = {.context = &gauges, .gauge = count_gauge};
  struct mlt_engine *engine = NULL;
  if (mlt_config_init(&config, path) == 0) {
    mlt_config_complete(&config);
    engine = mlt_engine_create(&config, &output, NULL);
  }
  if (!engine)
    return 1;
  struct mlt_time now = mlt_now();
  poll_once(engine, &now, is_retired ? 2 * config.retire_after_s : 0);
  poll_once(engine, &now, config.interval_s);
  poll_once(engine, &now, config.interval_s);

  uint64_t calls = mlt_engine_health(engine).calls;
  double began = mlt_clock(CLOCK_PROCESS_CPUTIME_ID);
  gauges = 0;
  for (int i = 0; i < POLLS; i++)
    poll_once(engine, &now, config.interval_s);
  double spent = mlt_clock(CLOCK_PROCESS_CPUTIME_ID) - began;
  struct mlt_health_figures health = mlt_engine_health(engine);
  printf("%f %f %f\n", spent / POLLS, (double)(health.calls - calls) / POLLS,
         (double)gauges / POLLS);
  mlt_engine_free(engine);
  mlt_config_clear(&config);
  return is_retired ? !health.retired : !health.runs[MLT_JOB_RUNNING];
}

int main(int argc, char **argv) {
  int status = argc < 3;
  for (int i = 2; i < argc && !status; i++)
    status = !strcmp(argv[1], "floor") ? read_floor(argv[i])
             : !strcmp(argv[1], "yajl")
                 ? parse(argv[i])
                 : poll_idle(argv[i], !strcmp(argv[1], "retired"));
  return status;
}
