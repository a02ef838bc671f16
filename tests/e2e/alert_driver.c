/* Drives the Alertmanager client for test_alertmanager.py. Its arguments are
 * settings, as NAME=VALUE. Each line of input is "health", or an alert as
 * NAME=VALUE fields between tabs, and gets the health figures as its answer. At
 * the end of input, the client stops. */
#include "base/containers.h"
#include "base/wait.h"
#include "relay/alertmanager.h"

#include <inttypes.h>
#include <stdio.h>

enum { MAX_FIELDS = 32 };

struct fields {
  struct mlt_annotation at[MAX_FIELDS];
  size_t len;
};

static void add_field(struct fields *fields, char *text) {
  const char *name = strsep(&text, "=");
  if (text && fields->len < MAX_FIELDS)
    fields->at[fields->len++] = (struct mlt_annotation){name, text};
}

/* Removes a field, and returns its value or NULL. */
static char *take(struct fields *fields, const char *name) {
  for (size_t i = 0; i < fields->len; i++) {
    struct mlt_annotation field = fields->at[i];
    if (strcmp(field.name, name) == 0) {
      fields->at[i] = fields->at[--fields->len];
      return (char *)field.value;
    }
  }
  return NULL;
}

static double take_number(struct fields *fields, const char *name) {
  const char *text = take(fields, name);
  return text ? strtod(text, NULL) : 0;
}

static void set_alert(struct mlt_alertmanager *client, char *line) {
  struct fields fields = {0};
  while (line)
    add_field(&fields, strsep(&line, "\t"));
  struct mlt_alertmanager_alert alert = {.name = take(&fields, "name")};
  alert.severity = take(&fields, "severity");
  alert.instance = take(&fields, "instance");
  alert.run = take(&fields, "run");
  alert.owner = take(&fields, "owner");
  alert.job_id = take(&fields, "job_id");
  alert.message = take(&fields, "message");
  alert.path = take(&fields, "path");
  alert.is_restored = take(&fields, "restored") != NULL;
  alert.annotations = fields.at;
  alert.annotation_count = fields.len;
  if (alert.name && alert.severity)
    mlt_alertmanager_set(client, &alert);
}

static void write_log(void *context, enum mlt_level level, const char *text) {
  (void)context;
  fprintf(stderr, "[%s] %s\n", level == MLT_NOTICE ? "notice" : "warning",
          text);
}

int main(int argc, char **argv) {
  struct fields fields = {0};
  for (int i = 1; i < argc; i++)
    add_field(&fields, argv[i]);
  struct mlt_alertmanager_config config = {.url = take(&fields, "url")};
  config.ca_cert = take(&fields, "ca_cert");
  config.client_cert = take(&fields, "client_cert");
  config.client_key = take(&fields, "client_key");
  config.token_file = take(&fields, "token_file");
  config.basic_auth_file = take(&fields, "basic_auth_file");
  config.period_s = take_number(&fields, "period");
  config.timeout_s = take_number(&fields, "timeout");
  config.max_alerts = (size_t)take_number(&fields, "max_alerts");
  struct mlt_alertmanager *client = mlt_alertmanager_start(
      &config, (struct mlt_alertmanager_log){NULL, write_log});
  if (!client)
    return 1;

  char line[16384];
  while (fgets(line, sizeof line, stdin)) {
    line[strcspn(line, "\n")] = '\0';
    set_alert(client, line);
    struct mlt_alertmanager_health health = mlt_alertmanager_health(client);
    printf("{\"open\": %" PRIu64 ", \"queued\": %" PRIu64 ", \"sent\": %" PRIu64
           ", \"dropped\": %" PRIu64 ", \"reachable\": %d}\n",
           health.open, health.queued, health.sent, health.dropped,
           health.reachable);
    fflush(stdout);
  }
  mlt_alertmanager_stop(client, mlt_mono() + take_number(&fields, "grace"));
  return 0;
}
