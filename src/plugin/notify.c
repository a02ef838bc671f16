#include "plugin/collectd.h"

#include "plugin/identity.h"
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
  notification_t notification = {.severity = severities[alert->severity],
                                 .time = cdtime(),
                                 .plugin = MLT_PLUGIN};
  sstrncpy(notification.host, hostname_g, sizeof notification.host);
  sstrncpy(notification.message, alert->message, sizeof notification.message);
  sstrncpy(notification.plugin_instance, alert->instance,
           sizeof notification.plugin_instance);
  sstrncpy(notification.type_instance, mlt_alert_name(alert->kind),
           sizeof notification.type_instance);

  char text[2 * PATH_MAX];
  if (alert->path) {
    struct mlt_str root = mlt_config_root(config);
    ssnprintf(text, sizeof text, "%.*s%s%s", (int)root.len, root.at,
              root.len && *alert->path && !mlt_str_ends(root, "/") ? "/" : "",
              alert->path);
    add_text(&notification, "path", text);
  }
  if (alert->owner >= 0) {
    mlt_user_name(text, sizeof text, (uid_t)alert->owner);
    add_text(&notification, "owner", text);
  }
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
