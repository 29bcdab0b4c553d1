"""The files of the model's service: its config, environment files, release folders, link and state disk."""
import contextlib
import os
import subprocess
from pathlib import Path

from .history import APPS, Config, Release, Setting, flaw

STATE_DISK_SIZE = 128 * 1024
DOZE = "20ms"

APP = """
[App {app}]
ExecStart={actor} app {link}/name
ExecWorker={worker}
ExecDeploy={migration}
WorkingDirectory={link}
Environment=DRIVER={driver} APP={app} SECTION={section}
EnvironmentFile={folder}/{app}.env

[Job {app}]
App={app}
OnCalendar=daily
ExecStart={actor} job {link}/name
"""
ROUTE = """
[Route /{path}]
{keys}
Header=X-Config: {name}
"""


class Disk:
    def __init__(self, folder: Path, setting: Setting, actor: Path) -> None:
        self.folder, self.setting, self.actor = folder, setting, actor
        self.config = folder / "lull.conf"
        self.link = folder / "site/current"
        self.state = folder / "state"
        self.driver = folder / "driver"
        self.link.parent.mkdir()
        self.state.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", f"-osize={STATE_DISK_SIZE}", "state", self.state], check=True)

    def close(self) -> None:
        subprocess.run(["umount", "--lazy", self.state], check=True)

    def save(self, path: Path, text: str) -> None:
        draft = self.folder / "draft"
        draft.write_text(text)
        draft.rename(path)

    def write(self, release: Release) -> None:
        self.write_config(release.config)
        for app, variables in zip(APPS, release.variables):
            self.write_variables(app, variables)
        self.move_link(release.folder)

    def write_config(self, config: Config) -> None:
        text = f"[Server]\nIdleTimeoutSec={DOZE if self.setting.dozes else '1h'}\n"
        if self.setting.release_link:
            text += f"ReleaseLink={self.link}\n"
        for app, section in zip(APPS, config.sections):
            migration = f"{self.actor} migration {self.link}/name" if app in self.setting.migrating else ""
            worker = f"{self.actor} worker {self.link}/name" if self.setting.workers else ""
            text += APP.format(app=app, section=section, migration=migration, worker=worker, actor=self.actor,
                               link=self.link, driver=self.driver, folder=self.folder)

        root = f"Root={self.link}/static"
        routes = {"a": "App=a", "b": "App=b", "file": root, "either": f"{root}\nApp=a"}
        whole = text
        for path, keys in routes.items():
            whole += ROUTE.format(path=path, keys=keys, name=config.name)
        texts = {"": whole, "empty": "", "routeless": text, "cut": text + "[Rou"}
        self.save(self.config, texts[flaw(config.name)])

    def write_variables(self, app: str, name: str) -> None:
        path = self.folder / f"{app}.env"
        if flaw(name) == "missing":
            path.unlink(missing_ok=True)
        else:
            self.save(path, f'VARIABLES="{name}\n' if flaw(name) == "unreadable" else f"VARIABLES={name}\n")

    def release_folder(self, name: str) -> Path:
        folder = self.link.parent / name
        if flaw(name) != "missing" and not folder.exists():
            (folder / "static").mkdir(parents=True)
            for file in ("name", "static/name", f"static/{name}"):
                (folder / file).write_text(name)
        return folder

    def move_link(self, name: str) -> None:
        draft = self.folder / "draft"
        draft.symlink_to(self.release_folder(name).name)
        draft.rename(self.link)

    def linked(self) -> str:
        return os.readlink(self.link).rpartition("/")[2]

    def fill(self) -> None:
        with contextlib.suppress(OSError), open(self.state / "ballast", "ab") as ballast:
            ballast.write(bytes(STATE_DISK_SIZE))

    def free(self) -> None:
        (self.state / "ballast").unlink(missing_ok=True)
