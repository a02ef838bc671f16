"""Real nginx on loopback, as one process."""
from daemons import Daemon, free_port, listens, wait_for


class Nginx(Daemon):
    """`server` is the body of its one server block, and `listen` ends the listen line."""

    def __init__(self, directory, server, listen=""):
        super().__init__(directory)
        self.port = free_port()
        scratch = "".join(f"{kind}_temp_path {directory}/{kind};\n"
                          for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        (directory / "nginx.conf").write_text(f"""daemon off;
master_process off;
pid {directory}/pid;
error_log stderr;
events {{}}
http {{
  {scratch}
  access_log {directory}/access;
  server {{
    listen 127.0.0.1:{self.port} {listen};
    {server}
  }}
}}
""")

    def start(self):
        self.spawn(["/usr/sbin/nginx", "-p", self.directory, "-c", "nginx.conf"])
        wait_for(lambda: self.process.poll() is not None or listens(self.port), "nginx")
        assert self.process.poll() is None, self.log()
