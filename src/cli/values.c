/* mltrain values: what the plugin would dispatch, for collectd's exec and
 * unixsock plugins to read. */
#include "cli/cli.h"

#include <float.h>
#include <math.h>

struct printing {
  char head[16 + MLT_HOST_SIZE]; /* PUTVAL HOST/ */
  char interval[32];
};

static char *put_digits(char *at, uint64_t number, int decimals) {
  for (; decimals && number % 10 == 0; decimals--)
    number /= 10;
  char digits[32], *end = digits + sizeof digits, *first = end;
  for (int i = 0; number || i <= decimals; i++, number /= 10) {
    if (i && i == decimals)
      *--first = '.';
    *--first = (char)('0' + number % 10);
  }
  return mempcpy(at, first, (size_t)(end - first));
}

/* What "%.15g" prints. With ten thousand runs printf was a third of the work,
 * so it gets only what needs an exponent, or is too near a tie to round here.
 */
static char *put_number(char *at, double value) {
  if (!signbit(value) && value < 1e15 && value == (double)(uint64_t)value)
    return put_digits(at, (uint64_t)value, 0);
  if (LDBL_MANT_DIG >= 64 && value >= 1e-4 && value < 1e14) {
    int decimals = 0;
    double scale = 1; /* exact, up to 1e22 */
    for (; (long double)value * scale < 1e14L; decimals++)
      scale *= 10;
    long double scaled = (long double)value * scale;
    long long rounded = llrintl(scaled);
    if (fabsl(scaled - rounded) < 0.499L)
      return put_digits(at, (uint64_t)rounded, decimals);
  }
  return at + snprintf(at, 32, "%.15g", value);
}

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
  at = put_number(at, gauge->value);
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
  if (status == 0)
    mlt_engine_report_health(cli->engine, mlt_now().mono - began);
  cli->command = NULL;
  return status ? status : mlt_outcome(cli);
}
