#include "plugin/collectd.h"

#include "base/owner.h"
#include "plugin/notify.h"

/* NotificationExec passes meta data as headers, and escapes nothing. */
static void add_text(notification_t *notification, const char *name,
                     const char *text) {
  char shown[1024];
  plugin_notification_meta_add_string(
      notification, name,
      mlt_text_printable(shown, sizeof shown, mlt_str(text)));
}

void mlt_notify(const struct mlt_config *config,
                const struct mlt_alert *alert) {
  static const int severities[] = {[MLT_SEVERITY_OKAY] = NOTIF_OKAY,
                                   [MLT_SEVERITY_WARNING] = NOTIF_WARNING,
                                   [MLT_SEVERITY_FAILURE] = NOTIF_FAILURE};
  /* The type stays empty, which tells our alerts from a threshold's. */
  notification_t notification = {.severity = severities[alert->severity],
                                 .time = cdtime(),
                                 .plugin = MLT_PLUGIN};
  sstrncpy(notification.host, hostname_g, sizeof notification.host);
  sstrncpy(notification.message, alert->message, sizeof notification.message);
  sstrncpy(notification.plugin_instance, alert->instance,
           sizeof notification.plugin_instance);
  sstrncpy(notification.type_instance, mlt_alert_name(alert->kind),
           sizeof notification.type_instance);

  char path[MLT_FULL_PATH_SIZE], owner[MLT_OWNER_SIZE];
  if (alert->path)
    add_text(&notification, "path",
             mlt_config_full_path(config, alert->path, path));
  if (alert->owner >= 0)
    add_text(&notification, "owner", mlt_owner_name(owner, alert->owner));
  if (alert->step != MLT_NO_STEP)
    plugin_notification_meta_add_signed_int(&notification, "step", alert->step);
  if (*alert->host)
    add_text(&notification, "host", alert->host);
  if (alert->pid)
    plugin_notification_meta_add_signed_int(&notification, "pid", alert->pid);
  if (*alert->job_id)
    add_text(&notification, "job_id", alert->job_id);
  if (*alert->container)
    add_text(&notification, "container", alert->container);
  if (*alert->reason)
    add_text(&notification, "reason", alert->reason);
  if (alert->rank >= 0)
    plugin_notification_meta_add_signed_int(&notification, "rank", alert->rank);
  if (alert->exit_code >= 0)
    plugin_notification_meta_add_signed_int(&notification, "exit_code",
                                            alert->exit_code);
  if (alert->signal)
    plugin_notification_meta_add_signed_int(&notification, "signal",
                                            alert->signal);
  plugin_dispatch_notification(&notification);
  if (notification.meta)
    plugin_notification_meta_free(notification.meta);
}

void mlt_dispatch_health(const char *instance, const char *type,
                         const char *name, double value) {
  value_list_t list = {.values = &(value_t){.gauge = value}, .values_len = 1};
  mlt_fill_names(&list, MLT_PLUGIN, instance, type, name);
  plugin_dispatch_values(&list);
}
