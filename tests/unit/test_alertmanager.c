/* What needs no server. tests/e2e/test_alertmanager.py has the rest. */
#include "base/wait.h"
#include "relay/alertmanager_table.h"
#include "support.h"

#include <arpa/inet.h>
#include <unistd.h>

static const struct {
  struct mlt_alertmanager_config config;
  const char *problem;
} settings[] = {
    {{.url = "http://127.0.0.1:9093"}, NULL},
    {{.url = "HTTPS://[::1]/prefix/", .ca_cert = "a", .token_file = "b"}, NULL},
    {{.url = NULL}, "must begin with"},
    {{.url = "127.0.0.1:9093"}, "must begin with"},
    {{.url = "http://127.0.0.1:port"}, "must be http[s]"},
    {{.url = "http://127.0.0.1/#/alerts"}, "must be http[s]"},
    {{.url = "http://me:secret@127.0.0.1"}, "belong in a file"},
    {{.url = "http://127.0.0.1", .ca_cert = "a"}, "need an https"},
    {{.url = "https://127.0.0.1", .client_key = "a"}, "together"},
    {{.url = "http://127.0.0.1", .token_file = "a", .basic_auth_file = "b"},
     "either"},
    {{.url = "http://127.0.0.1", .period_s = -1}, "from 0.001"},
};
START_TEST(checks_settings) {
  const char *problem = mlt_alertmanager_check(&settings[_i].config);
  if (settings[_i].problem)
    ck_assert_msg(problem && strstr(problem, settings[_i].problem), "%s",
                  settings[_i].problem);
  else
    ck_assert_pstr_eq(problem, NULL);
}
END_TEST

enum { RUNS = 3, PERIOD_S = 60 };

/* A model of the server: which severities of each run it has as firing. */
static struct { bool firing[RUNS][2], has_had_failure[RUNS]; } server;

static void take_batch(const char *body, double now) {
  for (const char *at = body; (at = strstr(at, "\"run\":\"")); at++) {
    int run = at[strlen("\"run\":\"")] - '0';
    bool is_failure = strstr(at, "\"severity\":\"")[12] == 'f';
    struct tm end = {0};
    strptime(strstr(at, "\"endsAt\":\"") + 10, "%Y-%m-%dT%H:%M:%S", &end);
    server.firing[run][is_failure] = (double)timegm(&end) > now;
    if (server.firing[run][true])
      server.has_had_failure[run] = true;
  }
}

static char *write_batch(struct mlt_alert_table *table, double now) {
  char *body;
  size_t len;
  FILE *out = open_memstream(&body, &len);
  mlt_alert_table_write_batch(table, out, (struct mlt_time){now, now}, 0);
  fclose(out);
  return body;
}

/* Alerts change at any moment, also while a request is on its way. A request
 * may be lost, and so may the answer to one that arrived. */
START_TEST(no_failure_is_lost_and_none_is_left_firing) {
  static const char *const severities[] = {"warning", "failure", "okay"};
  struct mlt_alert_table table = {.max_alerts = 100, .period_s = PERIOD_S};
  size_t state[RUNS] = {2, 2, 2};
  bool has_failed[RUNS] = {false};
  memset(&server, 0, sizeof server);
  seed_chance((uint64_t)_i + 1);
  for (int step = 0; step < 40; step++) {
    bool is_stormy = step < 20;
    double now = 1e9 + step * PERIOD_S;
    char *body = write_batch(&table, now);
    while (is_stormy && chance(0.5)) {
      size_t run = below(RUNS);
      state[run] = below(3);
      if (state[run] == 1)
        has_failed[run] = true;
      struct mlt_alertmanager_alert alert = {.name = "stall",
                                             .severity = severities[state[run]],
                                             .run = text("%zu", run)};
      mlt_alert_table_set(&table, &alert, (struct mlt_time){now, now});
    }
    bool arrives = !is_stormy || chance(0.3);
    if (arrives)
      take_batch(body, now);
    if (arrives && (!is_stormy || chance(0.7)))
      mlt_alert_table_batch_taken(&table, now + PERIOD_S);
    else
      mlt_alert_table_batch_failed(&table, now + 1);
    free(body);
  }
  size_t open = 0;
  for (size_t run = 0; run < RUNS; run++) {
    ck_assert_int_eq(server.has_had_failure[run], has_failed[run]);
    ck_assert_int_eq(server.firing[run][false], state[run] == 0);
    ck_assert_int_eq(server.firing[run][true], state[run] == 1);
    open += state[run] != 2;
  }
  ck_assert_uint_eq(table.len, open);
  mlt_alert_table_clear(&table);
}
END_TEST

enum { THREADS = 4, ALERTS_EACH = 200 };

static void *raise_alerts(void *client) {
  for (int i = 0; i < ALERTS_EACH; i++) {
    char run[40];
    snprintf(run, sizeof run, "%d-%d", (int)gettid(), i);
    struct mlt_alertmanager_alert alert = {
        .name = "stall", .severity = "failure", .run = run};
    mlt_alertmanager_set(client, &alert);
  }
  return NULL;
}

static void ignore(void *context, enum mlt_level level, const char *message) {
  (void)context, (void)level, (void)message;
}

START_TEST(takes_alerts_from_several_threads) {
  /* Bound but not listening: the port is ours, and refuses connections. */
  struct sockaddr_in address = {.sin_family = AF_INET,
                                .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t size = sizeof address;
  int fd = socket(AF_INET, SOCK_STREAM, 0);
  ck_assert_int_eq(bind(fd, (struct sockaddr *)&address, size), 0);
  ck_assert_int_eq(getsockname(fd, (struct sockaddr *)&address, &size), 0);
  char url[40];
  snprintf(url, sizeof url, "http://127.0.0.1:%d", ntohs(address.sin_port));

  struct mlt_alertmanager *client =
      mlt_alertmanager_start(&(struct mlt_alertmanager_config){.url = url},
                             (struct mlt_alertmanager_log){NULL, ignore});
  pthread_t threads[THREADS];
  for (size_t i = 0; i < THREADS; i++)
    ck_assert_int_eq(pthread_create(&threads[i], NULL, raise_alerts, client),
                     0);
  for (size_t i = 0; i < THREADS; i++)
    pthread_join(threads[i], NULL);
  ck_assert_uint_eq(mlt_alertmanager_health(client).open,
                    THREADS * ALERTS_EACH);
  mlt_alertmanager_stop(client, mlt_mono());
  close(fd);
}
END_TEST

SUITE(alertmanager) {
  TCase *tests = tcase_create("alertmanager");
  tcase_set_timeout(tests, 60);
  ADD_LOOP(tests, checks_settings, settings);
  tcase_add_loop_test(tests, no_failure_is_lost_and_none_is_left_firing, 0,
                      200);
  tcase_add_test(tests, takes_alerts_from_several_threads);
  return suite_of("alertmanager", tests);
}
