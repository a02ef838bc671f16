#include "host/writers.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <strings.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

/* File names hold whole seconds, and wall clocks get nudged. */
#define SLACK_S 3.0

enum {
  MAX_LEVELS_BELOW_PYTHON = 3,
  MAX_LEVELS_BESIDE_TEE = 4,
  MAX_DESCRIPTORS = 4096
};

/* Where the file is */

int mlt_open_owned(const char *path, uint32_t owner) {
  int flags = O_PATH | O_CLOEXEC;
  int fd = open(path, flags);
  int error = fd < 0 ? -errno : 0;
  if (error == -EACCES) {
    /* NFS takes root for nobody. This changes the calling thread alone. */
    uid_t before = (uid_t)setfsuid(owner);
    fd = open(path, flags);
    setfsuid(before);
  }
  if (fd < 0)
    return error;
  struct stat st;
  if (fstat(fd, &st) == 0 && S_ISREG(st.st_mode) && st.st_uid == owner)
    return fd;
  close(fd);
  return -ENOENT;
}

struct location_request {
  char path[PATH_MAX];
  uint32_t owner;
  struct mlt_descriptor descriptor;
};

static int read_location(const struct mlt_procfs *proc, void *data) {
  struct location_request *request = data;
  int fd = mlt_open_owned(request->path, request->owner);
  if (fd < 0)
    return fd;
  int error = mlt_descriptor_read(proc, 0, fd, &request->descriptor);
  close(fd);
  return error;
}

/* False, with the finding set, if the file cannot be located. */
static bool locate(struct mlt_host *host, struct mlt_writer_search *search) {
  if (search->location)
    return true;
  struct location_request request = {.owner = search->file.owner};
  mlt_str_copy(request.path, sizeof request.path, mlt_str(search->file.path));
  int error =
      mlt_host_call(host, MLT_HAZARD_MOUNT, search->mount_key,
                    search->file.path, read_location, &request, sizeof request);
  if (error == 0)
    search->location = malloc(sizeof *search->location);
  if (!search->location) {
    bool is_final = error == -ENOENT || error == -ENODEV || error == -EACCES;
    search->finding = is_final ? MLT_FOUND_NOTHING : MLT_FOUND_ERROR;
    return false;
  }
  *search->location = request.descriptor.location;
  return true;
}

void mlt_writer_search_clear(struct mlt_writer_search *search) {
  free(search->location);
  search->location = NULL;
}

/* By the pid in its name */

static bool is_old_enough(const struct mlt_procfs *proc,
                          const struct mlt_process *process,
                          const struct mlt_process_file *file) {
  double since = file->since > 0 ? file->since : file->modified;
  return mlt_proc_started(proc, process->stat.start_ticks) <= since + SLACK_S;
}

bool mlt_named_is_gone(const struct mlt_writer_search *search) {
  return search->file.pid > 0 && search->file.host_is_ours &&
         search->finding == MLT_FOUND_NOTHING;
}

bool mlt_fits_name(const struct mlt_procfs *proc,
                   const struct mlt_process *process,
                   const struct mlt_process_file *file) {
  return process->status.inner_pid == file->pid &&
         mlt_proc_runs_as(&process->status, file->owner) &&
         is_old_enough(proc, process, file);
}

struct host_name_request {
  int64_t pid;
  bool is_ours; /* it shares our name, whatever that is */
  struct utsname names;
};

/* Only a thread that enters a namespace can read its host name. */
static int read_host_name(const struct mlt_procfs *proc, void *data) {
  struct host_name_request *request = data;
  char ours[64], theirs[64], path[MLT_PROC_PATH_SIZE];
  mlt_proc_link(proc, 0, "ns/uts", ours, sizeof ours);
  ssize_t len =
      mlt_proc_link(proc, request->pid, "ns/uts", theirs, sizeof theirs);
  if (len < 0)
    return (int)len;
  request->is_ours = strcmp(ours, theirs) == 0;
  if (request->is_ours)
    return 0;

  mlt_proc_path(proc, 0, "ns/uts", path);
  int home = open(path, O_RDONLY | O_CLOEXEC);
  if (home < 0)
    return -errno;
  mlt_proc_path(proc, request->pid, "ns/uts", path);
  int away = open(path, O_RDONLY | O_CLOEXEC);
  /* Entering our own first shows that there is a way back. */
  bool has_entered = away >= 0 && setns(home, CLONE_NEWUTS) == 0 &&
                     setns(away, CLONE_NEWUTS) == 0;
  if (has_entered) {
    uname(&request->names);
    setns(home, CLONE_NEWUTS);
  }
  if (away >= 0)
    close(away);
  close(home);
  return has_entered ? 0 : -ENOTSUP;
}

static enum mlt_finding judge_host_name(struct mlt_host *host,
                                        const struct mlt_process *process,
                                        const struct mlt_process_file *file) {
  struct host_name_request request = {.pid = process->stat.live_thread};
  if (mlt_host_call_on(host, MLT_HAZARD_EXEC, process->status.pid,
                       read_host_name, &request, sizeof request) != 0)
    return MLT_FOUND_UNSURE;
  if (request.is_ours)
    return file->host_is_ours ? MLT_FOUND_JOB : MLT_FOUND_NOTHING;
  if (file->host && strcasecmp(request.names.nodename, file->host) == 0)
    return MLT_FOUND_JOB;
  return MLT_FOUND_UNSURE;
}

/* Whether this process, which has the pid, is the one that the name means. */
static enum mlt_finding judge_named(struct mlt_host *host,
                                    struct mlt_writer_search *search,
                                    const struct mlt_process *process) {
  const struct mlt_process_file *file = &search->file;
  if (!is_old_enough(&host->proc, process, file))
    return MLT_FOUND_NOTHING;
  /* The name may be forged, or the file system may have mapped the owner. */
  if (!mlt_proc_runs_as(&process->status, file->owner))
    return MLT_FOUND_UNSURE;
  if (process->status.is_nested || !file->host_is_ours) {
    enum mlt_finding finding = judge_host_name(host, process, file);
    if (finding != MLT_FOUND_JOB)
      return finding;
    if (!locate(host, search))
      return search->finding;
    char path[PATH_MAX];
    if (mlt_location_path(&host->proc, process->stat.live_thread,
                          search->location, path) != 0)
      return MLT_FOUND_UNSURE;
  }

  struct mlt_program program;
  mlt_program_read(host, process, &program);
  if (program.kind == MLT_PROGRAM_NOTEBOOK)
    return MLT_FOUND_NOTEBOOK;
  /* A container's root may share this host's name, and a daemon's pid. */
  bool is_daemon = file->owner == 0 && process->status.parent == 1 &&
                   process->stat.session == process->status.pid;
  if (is_daemon && program.kind != MLT_PROGRAM_PYTHON)
    return MLT_FOUND_UNSURE;
  return MLT_FOUND_JOB;
}

void mlt_find_by_name(struct mlt_host *host, struct mlt_writer_search *search) {
  enum mlt_finding best =
      host->census.error ? MLT_FOUND_ERROR : MLT_FOUND_NOTHING;
  int jobs = 0;
  MLT_EACH (entry, host->census.entries) {
    /* Pid 1 is a container's own, and never the host's init. */
    if (entry->status.inner_pid != search->file.pid || entry->pid == 1)
      continue;
    struct mlt_process process;
    int error = mlt_host_process(host, entry->pid, &process);
    if (error == -ESRCH)
      continue;
    enum mlt_finding finding =
        error ? MLT_FOUND_ERROR : judge_named(host, search, &process);
    best = MLT_MAX(best, finding);
    if (finding == MLT_FOUND_JOB) {
      search->process = process;
      jobs++;
    }
  }
  search->finding = jobs > 1 ? MLT_FOUND_UNSURE : best;
}

/* By what it does */

static bool matches_commands(struct mlt_host *host,
                             const mlt_patterns *commands,
                             const struct mlt_program *program) {
  if (!commands)
    return false;
  if (!host->notices)
    return mlt_patterns_match(commands, program->command);
  /* Their owner may free the patterns once the service has been stopped. */
  pthread_mutex_lock(&host->notices->lock);
  bool matches = !host->notices->is_closed &&
                 mlt_patterns_match(commands, program->command);
  pthread_mutex_unlock(&host->notices->lock);
  return matches;
}

/* Moves `process` up to the one that the file's name gives. Whoever else writes
 * a file with a pid in its name is making a copy. */
static int climb_to_pid(struct mlt_host *host, struct mlt_process *process,
                        int64_t pid) {
  for (int level = 0; process->status.inner_pid != pid; level++) {
    if (level == MAX_LEVELS_BELOW_PYTHON)
      return -ESRCH;
    int error = mlt_host_parent(host, process, process);
    if (error != 0)
      return error;
  }
  return 0;
}

static enum mlt_finding finding_of(int error) {
  return error == -ESRCH ? MLT_FOUND_NOTHING : MLT_FOUND_ERROR;
}

static enum mlt_finding judge_program(struct mlt_host *host,
                                      struct mlt_writer_search *search) {
  struct mlt_process *process = &search->process;
  for (int level = 0; level <= MAX_LEVELS_BELOW_PYTHON; level++) {
    struct mlt_program program;
    int error = mlt_program_read(host, process, &program);
    if (error != 0)
      return finding_of(error);
    if (matches_commands(host, search->commands, &program))
      return MLT_FOUND_JOB;
    if (program.kind == MLT_PROGRAM_COPIER)
      return MLT_FOUND_NOTHING;
    if (program.kind == MLT_PROGRAM_NOTEBOOK)
      return MLT_FOUND_NOTEBOOK;
    if (program.kind == MLT_PROGRAM_PYTHON || search->file.pid > 0)
      return MLT_FOUND_JOB;
    error = mlt_host_parent(host, process, process);
    if (error != 0)
      return finding_of(error);
  }
  return MLT_FOUND_NOTHING;
}

/* The jobs whose output goes into one pipe. */
struct feeders {
  const mlt_patterns *commands;
  char pipe[64]; /* as /proc names it */
  uint32_t uid;
  int count;
  struct mlt_process last;
};

static bool prints_into(const struct mlt_procfs *proc, int64_t pid,
                        const char *pipe) {
  char out[64], err[64];
  mlt_proc_link(proc, pid, "fd/1", out, sizeof out);
  mlt_proc_link(proc, pid, "fd/2", err, sizeof err);
  return strcmp(out, pipe) == 0 || strcmp(err, pipe) == 0;
}

/* Looks through scripts and wrappers, but not among a job's own children. At
 * level 0 is the parent of `tee`, which need not print into the pipe itself. */
static void find_feeders(struct mlt_host *host,
                         const struct mlt_census_entry *entry, int level,
                         struct feeders *feeders) {
  struct mlt_process process;
  struct mlt_program program;
  bool feeds = entry->status.uids[0] == feeders->uid &&
               prints_into(&host->proc, entry->pid, feeders->pipe) &&
               mlt_host_process(host, entry->pid, &process) == 0 &&
               mlt_program_read(host, &process, &program) == 0;
  if (feeds && (program.kind == MLT_PROGRAM_PYTHON ||
                program.kind == MLT_PROGRAM_NOTEBOOK ||
                matches_commands(host, feeders->commands, &program))) {
    feeders->count++;
    feeders->last = process;
    return;
  }
  if ((!feeds && level > 0) || level == MAX_LEVELS_BESIDE_TEE)
    return;
  for (const struct mlt_census_entry *child = entry->first_child; child;
       child = child->next_sibling)
    find_feeders(host, child, level + 1, feeders);
}

/* Moves from `tee` to the job beside it whose output it copies. Of several we
 * take none: the wrong one might outlive the training, and seem to hang. */
static void look_behind_tee(struct mlt_host *host,
                            struct mlt_writer_search *search) {
  const struct mlt_proc_status *tee = &search->process.status;
  struct feeders feeders = {.commands = search->commands, .uid = tee->uids[0]};
  mlt_proc_link(&host->proc, tee->pid, "fd/0", feeders.pipe,
                sizeof feeders.pipe);
  const struct mlt_census_entry *parent =
      mlt_census_find(&host->census, tee->parent);
  if (parent && mlt_str_starts(mlt_str(feeders.pipe), "pipe:"))
    find_feeders(host, parent, 0, &feeders);
  if (feeders.count == 1)
    search->process = feeders.last;
}

static bool is_tee_of(struct mlt_host *host,
                      const struct mlt_census_entry *entry,
                      const struct mlt_process *job, struct mlt_process *tee) {
  if (strcmp(entry->status.name, "tee") != 0 ||
      entry->status.uids[0] != job->status.uids[0])
    return false;
  char pipe[64];
  if (mlt_proc_link(&host->proc, entry->pid, "fd/0", pipe, sizeof pipe) <= 0 ||
      !prints_into(&host->proc, job->status.pid, pipe) ||
      mlt_host_process(host, entry->pid, tee) != 0)
    return false;
  struct mlt_writer_search search = {.process = *tee};
  look_behind_tee(host, &search);
  return search.process.status.pid == job->status.pid;
}

bool mlt_find_tee(struct mlt_host *host, const struct mlt_process *job,
                  struct mlt_process *tee) {
  int64_t above = job->status.parent;
  for (int level = 0; level < MAX_LEVELS_BESIDE_TEE; level++) {
    const struct mlt_census_entry *parent =
        mlt_census_find(&host->census, above);
    if (!parent)
      return false;
    for (const struct mlt_census_entry *child = parent->first_child; child;
         child = child->next_sibling)
      if (is_tee_of(host, child, job, tee))
        return true;
    above = parent->status.parent;
  }
  return false;
}

void mlt_judge_writer(struct mlt_host *host, struct mlt_writer_search *search,
                      int64_t pid) {
  int error = mlt_host_process(host, pid, &search->process);
  if (error == 0 && search->file.pid > 0)
    error = climb_to_pid(host, &search->process, search->file.pid);
  else if (error == 0 && strcmp(search->process.status.name, "tee") == 0)
    look_behind_tee(host, search);
  search->finding = error ? finding_of(error) : judge_program(host, search);
}

/* By open descriptors */

/* The searches for files of one base name. */
struct wanted_name {
  MLT_ARRAY(struct mlt_writer_search *) searches;
  UT_hash_handle hh;
};

static void free_wanted(struct wanted_name *wanted) {
  free(wanted->searches.at);
  free(wanted);
}

static bool want(struct wanted_name **names, struct mlt_writer_search *search) {
  struct mlt_str name = mlt_str_base(mlt_str(search->location->path));
  struct wanted_name *wanted;
  HASH_FIND(hh, *names, name.at, name.len, wanted);
  if (!wanted) {
    wanted = calloc(1, sizeof *wanted);
    if (!wanted)
      return false;
    MLT_ADD_OR_FREE(*names, wanted, name.at, name.len);
    if (!wanted)
      return false;
  }
  return MLT_PUSH(wanted->searches, search);
}

static void note_holder(struct mlt_host *host, struct wanted_name *wanted,
                        int64_t pid, int fd) {
  struct mlt_descriptor descriptor;
  if (mlt_descriptor_read(&host->proc, pid, fd, &descriptor) != 0 ||
      !descriptor.is_writable)
    return;
  for (size_t i = 0; i < wanted->searches.len; i++) {
    struct mlt_writer_search *search = wanted->searches.at[i];
    if (strcmp(search->location->path, descriptor.location.path) != 0 ||
        strcmp(search->location->device, descriptor.location.device) != 0)
      continue;
    struct mlt_process process;
    if (mlt_host_process(host, pid, &process) != 0)
      continue;
    /* Children inherit descriptors, so the oldest holder is the writer. */
    if (search->holder_pid &&
        (search->holder_start_ticks < process.stat.start_ticks ||
         search->holder_pid == process.status.parent))
      continue;
    struct mlt_writer_search trial = *search;
    mlt_judge_writer(host, &trial, pid);
    if (trial.finding == MLT_FOUND_JOB) {
      trial.holder_pid = pid;
      trial.holder_start_ticks = process.stat.start_ticks;
    }
    if (trial.finding >= search->finding)
      *search = trial;
  }
}

static void scan_descriptors(struct mlt_host *host, struct wanted_name *names,
                             int64_t pid) {
  char path[MLT_PROC_PATH_SIZE], target[PATH_MAX];
  mlt_proc_path(&host->proc, pid, "fd", path);
  DIR *directory = opendir(path);
  if (!directory) {
    if (errno == EACCES)
      mlt_notice(host->notices, MLT_NOTICE_NO_TRACING, path);
    return;
  }
  for (int i = 0; i < MAX_DESCRIPTORS; i++) {
    struct dirent *entry = readdir(directory);
    if (!entry)
      break;
    /* Reading the link touches no file system, where stat would. */
    ssize_t len =
        readlinkat(dirfd(directory), entry->d_name, target, sizeof target);
    if (len <= 0 || target[0] != '/')
      continue;
    struct mlt_str name = mlt_str_base((struct mlt_str){target, (size_t)len});
    struct wanted_name *wanted;
    HASH_FIND(hh, names, name.at, name.len, wanted);
    if (wanted)
      note_holder(host, wanted, pid, (int)strtol(entry->d_name, NULL, 10));
  }
  closedir(directory);
}

static bool owns_any(const struct mlt_proc_status *status,
                     struct mlt_writer_search *const *searches, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (mlt_proc_runs_as(status, searches[i]->file.owner))
      return true;
  return false;
}

void mlt_find_by_descriptors(struct mlt_host *host,
                             struct mlt_writer_search *const *searches,
                             size_t count) {
  struct wanted_name *names = NULL;
  for (size_t i = 0; i < count; i++) {
    struct mlt_writer_search *search = searches[i];
    search->holder_pid = 0;
    if (!locate(host, search))
      continue;
    bool is_sound = want(&names, search) && host->census.error == 0;
    search->finding = is_sound ? MLT_FOUND_NOTHING : MLT_FOUND_ERROR;
  }
  if (!names)
    return;
  MLT_EACH (entry, host->census.entries) {
    if (owns_any(&entry->status, searches, count))
      scan_descriptors(host, names, entry->pid);
  }
  MLT_CLEAR(names, free_wanted);
}
