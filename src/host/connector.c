#include "host/connector.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/cn_proc.h>
#include <linux/connector.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <sys/socket.h>
#include <unistd.h>

#define HASH_FACTOR 2654435761U
#define EXIT_EVENT 0x80000000U
#define STEP(code, value) ((struct sock_filter)BPF_STMT(code, value))
#define TEST(code, value, yes, no)                                             \
  ((struct sock_filter)BPF_JUMP(BPF_JMP | (code), value, yes, no))

enum {
  HASH_SHIFT = 21, /* leaves MLT_FILTER_BITS values */
  WORDS = MLT_FILTER_BITS / 32,
  EVENT_AT = NLMSG_HDRLEN + sizeof(struct cn_msg),
  BUFFER_BYTES = 4 << 20,
};

/* A filter loads words as if they were big-endian. */
static uint32_t hash_of(int64_t pid) {
  return (ntohl((uint32_t)pid) * HASH_FACTOR) >> HASH_SHIFT;
}

static int attach_filter(const struct mlt_connector *connector) {
  const struct sock_filter opening[] = {
      STEP(BPF_LD | BPF_W | BPF_ABS,
           EVENT_AT + offsetof(struct proc_event, what)),
      TEST(BPF_JEQ, ntohl(EXIT_EVENT), 1, 0),
      STEP(BPF_RET, 0),
      STEP(BPF_LD | BPF_W | BPF_ABS,
           EVENT_AT +
               offsetof(struct proc_event, event_data.exit.process_tgid)),
      STEP(BPF_ALU | BPF_MUL, HASH_FACTOR),
      STEP(BPF_ALU | BPF_RSH, HASH_SHIFT),
      STEP(BPF_ST, 0),
      /* X becomes the hash's bit within its word, and A that word's number. */
      STEP(BPF_ALU | BPF_AND, 31),
      STEP(BPF_MISC | BPF_TAX, 0),
      STEP(BPF_LD | BPF_IMM, 1),
      STEP(BPF_ALU | BPF_LSH | BPF_X, 0),
      STEP(BPF_MISC | BPF_TAX, 0),
      STEP(BPF_LD | BPF_MEM, 0),
      STEP(BPF_ALU | BPF_RSH, 5),
  };
  struct sock_filter code[sizeof opening / sizeof *opening + 3 * WORDS + 4];
  memcpy(code, opening, sizeof opening);
  unsigned short len = sizeof opening / sizeof *opening;
  for (uint32_t word = 0; word < WORDS; word++) {
    uint32_t bits = 0;
    for (uint32_t bit = 0; bit < 32; bit++)
      if (connector->followed[word * 32 + bit])
        bits |= 1U << bit;
    code[len++] = TEST(BPF_JEQ, word, 0, 2);
    code[len++] = STEP(BPF_LD | BPF_IMM, bits);
    code[len++] = STEP(BPF_JMP | BPF_JA, 3 * (WORDS - 1 - word));
  }
  code[len++] = TEST(BPF_JSET | BPF_X, 0, 0, 1);
  code[len++] = STEP(BPF_RET, UINT32_MAX);
  code[len++] = STEP(BPF_RET, 0);

  struct sock_fprog program = {len, code};
  if (setsockopt(connector->fd, SOL_SOCKET, SO_ATTACH_FILTER, &program,
                 sizeof program) != 0)
    return -errno;
  return 0;
}

static int subscribe(int fd, enum proc_cn_mcast_op operation) {
  char message[EVENT_AT + sizeof operation];
  struct nlmsghdr header = {.nlmsg_len = sizeof message,
                            .nlmsg_type = NLMSG_DONE};
  struct cn_msg address = {.id = {CN_IDX_PROC, CN_VAL_PROC},
                           .len = sizeof operation};
  memcpy(message, &header, sizeof header);
  memcpy(message + NLMSG_HDRLEN, &address, sizeof address);
  memcpy(message + EVENT_AT, &operation, sizeof operation);
  return send(fd, message, sizeof message, 0) < 0 ? -errno : 0;
}

/* The kernel ignores a listener in any other namespace, and does not say so.
 * These numbers are fixed in its source. */
static bool is_in_first_namespaces(const struct mlt_procfs *proc) {
  char pids[64], users[64];
  mlt_proc_link(proc, 0, "ns/pid", pids, sizeof pids);
  mlt_proc_link(proc, 0, "ns/user", users, sizeof users);
  return strcmp(pids, "pid:[4026531836]") == 0 &&
         strcmp(users, "user:[4026531837]") == 0;
}

int mlt_connector_open(struct mlt_connector *connector,
                       const struct mlt_procfs *proc) {
  *connector = (struct mlt_connector){.fd = -1};
  if (!is_in_first_namespaces(proc))
    return -ENOTSUP;
  int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK,
                  NETLINK_CONNECTOR);
  if (fd < 0)
    return -errno;
  connector->fd = fd;
  /* A job's hundreds of threads all end at once. */
  int bytes = BUFFER_BYTES;
  setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &bytes, sizeof bytes);

  struct sockaddr_nl address = {.nl_family = AF_NETLINK,
                                .nl_groups = CN_IDX_PROC};
  int error = attach_filter(connector);
  if (error == 0 && bind(fd, (struct sockaddr *)&address, sizeof address) != 0)
    error = -errno;
  if (error == 0)
    error = subscribe(fd, PROC_CN_MCAST_LISTEN);
  if (error != 0) {
    close(fd);
    connector->fd = -1;
  }
  return error;
}

int mlt_connector_follow(struct mlt_connector *connector, int64_t pid) {
  uint32_t *count = &connector->followed[hash_of(pid)];
  (*count)++;
  int error = *count == 1 ? attach_filter(connector) : 0;
  if (error != 0)
    (*count)--;
  return error;
}

/* The filter lets its hash pass until the next one is attached. */
void mlt_connector_forget(struct mlt_connector *connector, int64_t pid) {
  connector->followed[hash_of(pid)]--;
}

int mlt_connector_next(struct mlt_connector *connector,
                       struct mlt_thread_exit *out) {
  for (;;) {
    char message[EVENT_AT + sizeof(struct proc_event)] = {0};
    struct sockaddr_nl sender = {0};
    socklen_t sender_len = sizeof sender;
    if (recvfrom(connector->fd, message, sizeof message, 0,
                 (struct sockaddr *)&sender, &sender_len) < 0)
      return -errno;
    struct proc_event event;
    memcpy(&event, message + EVENT_AT, sizeof event);
    if (sender.nl_pid != 0 || (uint32_t)event.what != EXIT_EVENT)
      continue;
    *out = (struct mlt_thread_exit){event.event_data.exit.process_tgid,
                                    event.event_data.exit.process_pid,
                                    (int)event.event_data.exit.exit_code};
    return 0;
  }
}

void mlt_connector_close(struct mlt_connector *connector) {
  if (connector->fd < 0)
    return;
  subscribe(connector->fd, PROC_CN_MCAST_IGNORE);
  close(connector->fd);
  connector->fd = -1;
}
