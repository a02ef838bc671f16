#include "host/program.h"

#include "host/cgroup.h"

#include <errno.h>
#include <fnmatch.h>

enum { MAX_ENVIRONMENT_BYTES = 512 << 10, MAX_RANK = 1 << 24 };

static const char *const pythons[] = {"python*", "pypy*", "platform-python*",
                                      NULL};
/* With these go the wrappers that only wait for the command they are given. */
static const char *const shells[] = {"sh",   "bash", "dash", "ash",  "zsh",
                                     "ksh",  "csh",  "tcsh", "fish", "timeout",
                                     "time", "uv",   NULL};
static const char *const notebooks[] = {"ipykernel*", "jupyter*",
                                        "colab_kernel*", "marimo", NULL};
static const char *const copiers[] = {
    "rsync",    "cp",        "mv",
    "dd",       "tar",       "unzip",
    "scp",      "sftp*",     "sshd*",
    "rclone",   "syncthing", "unison*",
    "lsyncd",   "mutagen*",  "aws",
    "gsutil*",  "gcloud*",   "azcopy",
    "s3cmd",    "s5cmd",     "git",
    "git-lfs",  "dvc",       "curl",
    "wget",     "vi",        "vim*",
    "nano",     "emacs*",    "smbd",
    "ganesha*", "virtiofsd", "huggingface-cli",
    "hf",       NULL};

static bool is_among(const char *word, const char *const *patterns) {
  const char *name = mlt_str_base(mlt_str(word)).at;
  for (; *patterns; patterns++)
    if (fnmatch(*patterns, name, 0) == 0)
      return true;
  return false;
}

static enum mlt_program_kind kind_of_name(const char *name) {
  if (is_among(name, pythons))
    return MLT_PROGRAM_PYTHON;
  if (is_among(name, shells))
    return MLT_PROGRAM_SHELL;
  if (is_among(name, copiers))
    return MLT_PROGRAM_COPIER;
  return MLT_PROGRAM_OTHER;
}

/* `words` are the arguments, each with its terminator. The first that is no
 * option names Python's script or module. */
static enum mlt_program_kind kind_of_python(const char *words, size_t len) {
  const char *end = words + len;
  for (const char *word = words + strlen(words) + 1; word < end;
       word += strlen(word) + 1) {
    const char *next = word + strlen(word) + 1;
    if (strcmp(word, "-c") == 0)
      break;
    if (strcmp(word, "-X") == 0 || strcmp(word, "-W") == 0)
      word = next < end ? next : word;
    else if (word[0] == '-')
      continue;
    else if (is_among(word, notebooks))
      return MLT_PROGRAM_NOTEBOOK;
    else if (is_among(word, copiers))
      return MLT_PROGRAM_COPIER;
    else
      break;
  }
  return MLT_PROGRAM_PYTHON;
}

struct program_request {
  struct mlt_process process;
  struct mlt_program program;
};

static int read_program(const struct mlt_procfs *proc, void *data) {
  struct program_request *request = data;
  struct mlt_program *program = &request->program;
  int64_t thread = request->process.stat.live_thread;
  char *words = program->command, path[PATH_MAX];
  ssize_t got =
      mlt_proc_read(proc, thread, "cmdline", words, sizeof program->command);
  if (got < 0)
    return (int)got;
  size_t len = (size_t)got;

  /* A script or a title replaces the name, but not the executable. */
  mlt_proc_link(proc, thread, "exe", path, sizeof path);
  if (is_among(path, pythons) || is_among(words, pythons))
    program->kind = kind_of_python(words, len);
  else if (is_among(path, shells))
    program->kind = MLT_PROGRAM_SHELL;
  if (memmem(words, len, "ipykernel", strlen("ipykernel")))
    program->kind = MLT_PROGRAM_NOTEBOOK;

  for (size_t i = 0; i + 1 < len; i++)
    if (words[i] == '\0')
      words[i] = ' ';
  program->is_spawned = strstr(words, " --multiprocessing-fork") != NULL;
  program->command_hash = mlt_hash_text(MLT_HASH_START, words);
  if (words[0]) {
    mlt_proc_link(proc, thread, "cwd", path, sizeof path);
    uint32_t uid = request->process.status.uids[0];
    program->launch_key =
        mlt_hash(mlt_hash_text(program->command_hash, path), &uid, sizeof uid);
  }
  return 0;
}

int mlt_program_read(struct mlt_host *host, const struct mlt_process *process,
                     struct mlt_program *out) {
  struct program_request request = {
      *process, {.kind = kind_of_name(process->status.name)}};
  int error = mlt_host_call_on(host, MLT_HAZARD_MEMORY, process->status.pid,
                               read_program, &request, sizeof request);
  *out = request.program;
  return error;
}

/* The value of a variable, or "". */
static const char *lookup(struct mlt_str block, const char *name) {
  size_t len = strlen(name);
  for (const char *at = block.at; at < block.at + block.len;
       at += strlen(at) + 1)
    if (strncmp(at, name, len) == 0 && at[len] == '=')
      return at + len + 1;
  return "";
}

static void copy_label(char out[MLT_PROCESS_LABEL_SIZE], const char *value) {
  static const char allowed[] = "abcdefghijklmnopqrstuvwxyz"
                                "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._+-";
  mlt_str_copy(out, MLT_PROCESS_LABEL_SIZE,
               (struct mlt_str){value, strspn(value, allowed)});
}

static void parse_environment(struct mlt_str block,
                              struct mlt_environment *out) {
  /* The first that is set gives the rank. */
  static const char *const ranks[] = {"RANK", "OMPI_COMM_WORLD_RANK",
                                      "LOCAL_RANK", "SLURM_PROCID", "PMI_RANK"};
  static const char *const groups[] = {"MASTER_ADDR", "MASTER_PORT",
                                       "SLURM_JOB_ID", "SLURM_STEP_ID"};
  out->rank_hash = out->group_hash = MLT_HASH_START;
  for (size_t i = 0; i < MLT_LEN(ranks); i++) {
    struct mlt_str value = mlt_str(lookup(block, ranks[i]));
    out->rank_hash = mlt_hash_text(out->rank_hash, value.at);
    int64_t rank = mlt_str_digits(&value);
    if (out->rank < 0 && rank >= 0 && rank < MAX_RANK && value.len == 0) {
      out->rank = (int)rank;
      out->is_task = strcmp(ranks[i], "SLURM_PROCID") == 0;
    }
  }
  for (size_t i = 0; i < MLT_LEN(groups); i++)
    out->group_hash = mlt_hash_text(out->group_hash, lookup(block, groups[i]));

  copy_label(out->job_id, lookup(block, "SLURM_JOB_ID"));
  if (lookup(block, "KUBERNETES_SERVICE_HOST")[0])
    copy_label(out->container, lookup(block, "HOSTNAME"));
}

struct environment_request {
  int64_t thread;
  struct mlt_environment environment;
};

static int read_environment(const struct mlt_procfs *proc, void *data) {
  struct environment_request *request = data;
  struct mlt_environment *out = &request->environment;
  char *block = malloc(MAX_ENVIRONMENT_BYTES);
  if (!block)
    return -ENOMEM;
  ssize_t len = mlt_proc_read(proc, request->thread, "environ", block,
                              MAX_ENVIRONMENT_BYTES);
  if (len >= 0) {
    parse_environment((struct mlt_str){block, (size_t)len}, out);
    explicit_bzero(block, (size_t)len);
  }
  free(block);
  mlt_cgroup_labels(proc, request->thread, out->job_id, out->container);
  return len < 0 ? (int)len : 0;
}

int mlt_environment_read(struct mlt_host *host,
                         const struct mlt_process *process,
                         struct mlt_environment *out) {
  struct environment_request request = {process->stat.live_thread,
                                        {.rank = -1}};
  int error = mlt_host_call_on(host, MLT_HAZARD_MEMORY, process->status.pid,
                               read_environment, &request, sizeof request);
  *out = request.environment;
  return error;
}
