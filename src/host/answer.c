/* Turns what the tracker knows of a job into the answer that callers get. */
#include "host/service.h"

static enum mlt_process_life life_of(const struct mlt_process_watch *watch) {
  const struct mlt_launch *launch = &watch->launch;
  if (mlt_launch_is_alive(launch)) {
    if (launch->is_unreadable)
      return MLT_LIFE_CANNOT_TELL;
    return launch->is_suspended ? MLT_LIFE_SUSPENDED : MLT_LIFE_ALIVE;
  }
  /* An end that we saw stands. Without one, a search may yet find the job. */
  if (launch->started > 0)
    return MLT_LIFE_EXITED;
  if (watch->remembered.pid > 0)
    return MLT_LIFE_CANNOT_TELL;
  for (size_t i = 0; i < watch->files.len; i++) {
    const struct mlt_tracked_file *file = &watch->files.at[i];
    if (!file->was_searched)
      return MLT_LIFE_NOT_LOOKED;
    if (file->search.finding == MLT_FOUND_ERROR)
      return MLT_LIFE_CANNOT_TELL;
  }
  return launch->members.len > 0 ? MLT_LIFE_EXITED : MLT_LIFE_NONE_FOUND;
}

static bool named_is_gone(const struct mlt_process_watch *watch) {
  const struct mlt_tracked_file *newest = NULL;
  for (size_t i = 0; i < watch->files.len; i++)
    if (!newest || watch->files.at[i].grew_at > newest->grew_at)
      newest = &watch->files.at[i];
  if (!newest || !newest->was_searched || mlt_launch_is_alive(&watch->launch))
    return false;
  return newest->has_had_its_writer || mlt_named_is_gone(&newest->search);
}

static bool has_output(const struct mlt_process_answer *answer, uint64_t device,
                       uint64_t inode) {
  for (size_t i = 0; i < answer->output_count; i++)
    if (answer->outputs[i].device == device &&
        answer->outputs[i].inode == inode)
      return true;
  return false;
}

/* An answer that has its ranks and outputs, and nothing else yet. */
static struct mlt_published *list_members(const struct mlt_launch *launch) {
  size_t count = launch->members.len, text_bytes = 0;
  for (size_t i = 0; i < count; i++)
    for (int stream = 0; stream < 2; stream++)
      if (launch->members.at[i].outputs[stream].path)
        text_bytes += strlen(launch->members.at[i].outputs[stream].path) + 1;
  struct mlt_published *published =
      calloc(1, sizeof *published + count * sizeof(struct mlt_process_id) +
                    2 * count * sizeof(struct mlt_process_output) + text_bytes);
  if (!published)
    return NULL;

  struct mlt_process_id *ranks = (void *)(published + 1);
  struct mlt_process_output *outputs = (void *)(ranks + count);
  char *text = (void *)(outputs + 2 * count);
  struct mlt_process_answer *answer = &published->answer;
  answer->ranks = ranks;
  answer->outputs = outputs;
  for (size_t i = 0; i < count; i++) {
    const struct mlt_member *member = &launch->members.at[i];
    if (member->role == MLT_ROLE_LAUNCHER)
      continue;
    ranks[answer->rank_count++] = member->id;
    for (int stream = 0; stream < 2; stream++) {
      const char *path = member->outputs[stream].path;
      uint64_t device = member->outputs[stream].device;
      uint64_t inode = member->outputs[stream].inode;
      if (!path || has_output(answer, device, inode))
        continue;
      outputs[answer->output_count++] = (struct mlt_process_output){
          text, device, inode, member->id.rank, member->id.uid};
      text = mempcpy(text, path, strlen(path) + 1);
    }
  }
  return published;
}

static void fill_answer(struct mlt_process_answer *answer,
                        const struct mlt_process_watch *watch) {
  const struct mlt_launch *launch = &watch->launch;
  answer->life = life_of(watch);
  answer->written_here = watch->written_here;
  answer->named_is_gone = named_is_gone(watch);
  answer->ending = (struct mlt_process_ending){.reason = "", .exit_code = -1};
  if (launch->members.len == 0)
    return;
  answer->launches = launch->number;
  answer->launch_key = launch->key;
  answer->started = launch->started;
  answer->writer = mlt_launch_writer(launch)->id;
  answer->is_exit_followed = mlt_launch_writer(launch)->followed != NULL;
  if (answer->life == MLT_LIFE_ALIVE)
    answer->idle_s = launch->idle_s;
  if (launch->started > 0 || answer->life == MLT_LIFE_EXITED)
    answer->ending = mlt_launch_ending(launch);
  memcpy(answer->job_id, launch->job_id, sizeof answer->job_id);
  memcpy(answer->container, launch->container, sizeof answer->container);
}

static bool is_failure(const struct mlt_process_answer *answer) {
  return answer->ending.outcome == MLT_EXIT_CRASHED ||
         answer->ending.outcome == MLT_EXIT_KILLED;
}

/* Whether a failure would go untold if `next` replaced the unread answer. */
static bool would_hide_failure(const struct mlt_process_watch *watch,
                               const struct mlt_process_answer *next) {
  if (!watch->unread || watch->missed)
    return false;
  const struct mlt_process_answer *unread = &watch->unread->answer;
  if (!is_failure(unread) || unread->launches == next->launches)
    return false;
  const struct mlt_published *given = watch->given;
  return !given || given->answer.launches != unread->launches ||
         !is_failure(&given->answer);
}

void mlt_watch_publish(struct mlt_service *service,
                       struct mlt_process_watch *watch) {
  struct mlt_published *published = list_members(&watch->launch);
  if (!published) {
    mlt_notice(&service->notices, MLT_NOTICE_NO_MEMORY, NULL);
    return;
  }
  published->time = mlt_now().mono;
  published->clues = watch->clues_taken;
  fill_answer(&published->answer, watch);
  memcpy(published->answer.boot_id, service->host.boot_id, MLT_BOOT_ID_SIZE);
  watch->has_changed = false;

  pthread_mutex_lock(&service->lock);
  if (would_hide_failure(watch, &published->answer))
    watch->missed = watch->unread;
  else
    free(watch->unread);
  watch->unread = published;
  pthread_mutex_unlock(&service->lock);
}
