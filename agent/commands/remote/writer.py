"""Changes to the cluster, through the user's own kubectl, and so with the user's own rights."""

import subprocess

from .kubectl import ClusterError, Kubectl


class Writer(Kubectl):
    def write(self, *arguments: str, body: str = "") -> str:
        """Returns kubectl's error, which is empty where it worked."""
        command = self._command_line(*arguments)
        try:
            done = subprocess.run(command, input=body.encode(), capture_output=True, check=False)
        except OSError as error:
            raise ClusterError(f"cannot run {command[0]}: {error.strerror}") from None
        if not done.returncode:
            return ""
        return " ".join(done.stderr.decode(errors="replace").split()) or f"kubectl exited with {done.returncode}"
