/* Measures the log parser's CPU time on several kinds of log, and that of a
 * plain search for line ends in the same bytes. */
#include "base/containers.h"
#include "reader/log/log.h"

#include <math.h>
#include <stdio.h>
#include <time.h>

enum { LOG_BYTES = 64 << 20, CHUNK_BYTES = 64 << 10, ROUNDS = 5 };

static void print_step(FILE *out, int step) {
  fprintf(out, "step %d | loss %.4f | lr 3.0e-04\n", step, 2.0 / log(step + 1));
}

static void print_megatron(FILE *out, int step) {
  fprintf(out,
          " [2026-01-01 00:00:00] iteration %8d/ 9000000 | consumed samples: "
          "%12d | elapsed time per iteration (ms): 3100.5 | learning rate: "
          "3.000000E-04 | global batch size:    64 | lm loss: 7.123456E+00 | "
          "loss scale: 1.0 | grad norm: 1.234 | number of skipped iterations:  "
          " 0 | number of nan iterations:   0 |\n",
          step, 64 * step);
}

static void print_bar(FILE *out, int step) {
  fprintf(out, "\r 52%%|█████▏    | %d/9000000 [01:10<01:05,  2.70s/it]", step);
  if (step % 50 == 0)
    fputs("{'loss': '0.6935', 'grad_norm': '0.1838', 'epoch': '0.25'}\n", out);
}

static void print_messages(FILE *out, int step) {
  fprintf(out,
          "2026-01-01 00:00:00,123 INFO [loader.py:88] rank 3 opened "
          "/data/shards/train-%06d.tar with 10000 samples\n",
          step);
  if (step % 10 == 0)
    print_step(out, step);
}

static void print_tracebacks(FILE *out, int step) {
  fputs("ERROR:root:skipping a sample\nTraceback (most recent call last):\n"
        "  File \"/home/ml/project/train.py\", line 37, in load\n"
        "    return open(path).read()\nFileNotFoundError: a.png\n",
        out);
  print_step(out, step);
}

static double cpu_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void count_step(void *user, const struct mlt_log_step *step) {
  *(size_t *)user += step->is_new;
}

static size_t count_steps(struct mlt_str text) {
  size_t steps = 0;
  struct mlt_log_parser *parser = mlt_log_create(0, count_step, &steps);
  while (parser && text.len) {
    struct mlt_str chunk = {text.at, MLT_MIN(text.len, (size_t)CHUNK_BYTES)};
    mlt_log_feed(parser, chunk);
    text = mlt_str_from(text, chunk.len);
  }
  mlt_log_free(parser);
  return steps;
}

static size_t count_lines(struct mlt_str text) {
  size_t lines = 0;
  for (; text.len; lines++)
    mlt_str_line(&text);
  return lines;
}

static double best_seconds(size_t (*count)(struct mlt_str), struct mlt_str text,
                           size_t *counted) {
  double best = INFINITY;
  for (int round = 0; round < ROUNDS; round++) {
    double start = cpu_seconds();
    *counted = count(text);
    best = fmin(best, cpu_seconds() - start);
  }
  return best;
}

static void measure(const char *name, void (*print)(FILE *, int)) {
  char *bytes;
  size_t len, steps, lines;
  FILE *out = open_memstream(&bytes, &len);
  if (!out) {
    perror("log_speed");
    exit(1);
  }
  for (int step = 1; ftell(out) < LOG_BYTES; step++)
    print(out, step);
  fclose(out);

  struct mlt_str text = {bytes, len};
  double parsing = best_seconds(count_steps, text, &steps);
  double searching = best_seconds(count_lines, text, &lines);
  printf("%-12s %5.0f MB/s, %5.1f times memchr (%zu lines, %zu steps)\n", name,
         (double)len / parsing / 1e6, parsing / searching, lines, steps);
  free(bytes);
}

int main(void) {
  measure("messages", print_messages);
  measure("bars", print_bar);
  measure("steps", print_step);
  measure("Megatron", print_megatron);
  measure("tracebacks", print_tracebacks);
  return 0;
}
