/* mltrain values: what the plugin would dispatch, for collectd's exec and
 * unixsock plugins to read. */
#include "cli/cli.h"

#include <math.h>

struct printing {
  char head[16 + MLT_HOST_SIZE]; /* PUTVAL HOST/ */
  char interval[32];
};

static void on_gauge(void *context, const struct mlt_gauge *gauge) {
  const struct printing *printing = ((struct mlt_cli *)context)->command;
  char line[512], *at = stpcpy(stpcpy(line, printing->head), gauge->plugin);
  *at++ = '-';
  at = stpcpy(at, gauge->instance);
  *at++ = '/';
  at = stpcpy(at, gauge->type);
  *at++ = '-';
  at = stpcpy(stpcpy(at, gauge->type_instance), printing->interval);
  if (isnan(gauge->time))
    *at++ = 'N';
  else
    at += snprintf(at, 32, "%.6f", gauge->time);
  *at++ = ':';
  at = mlt_number_text(at, gauge->value, 15);
  *at++ = '\n';
  fwrite_unlocked(line, 1, (size_t)(at - line), stdout);
}

static bool on_point(void *context, const struct mlt_gauge *gauge) {
  on_gauge(context, gauge);
  return true;
}

int mlt_values(struct mlt_cli *cli) {
  struct printing printing;
  snprintf(printing.head, sizeof printing.head, "PUTVAL %s/",
           cli->config.hosts[0]);
  snprintf(printing.interval, sizeof printing.interval, " interval=%g ",
           cli->config.interval_s);
  cli->command = &printing;
  cli->output.gauge = on_gauge;
  cli->output.point = on_point;
  double began = mlt_now().mono;
  int status = mlt_load(cli);
  if (status == 0) {
    struct mlt_health_figures health = mlt_engine_health(cli->engine);
    mlt_engine_report_health(cli->engine, &health, mlt_now().mono - began);
  }
  cli->command = NULL;
  return status ? status : mlt_exit_status(cli);
}
