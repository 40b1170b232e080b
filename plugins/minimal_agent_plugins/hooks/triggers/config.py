"""`[triggers]`, checked whole."""

import base64
import time
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from attrs import field, frozen
from pydantic import BaseModel, Field, SecretStr

from minimal_agent import ConfigError
from minimal_agent.config import ADD, NEEDS_TRUST, Config, Loader, user_dir
from minimal_agent.plugins import Runtime
from minimal_agent_plugins._shared.checks import Finding
from minimal_agent_plugins._shared.extras import require_extra

from .schedule import Schedule

MIN_SECRET_BYTES = 16
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$")]


class CronConfig(BaseModel, defer_build=True):
    name: Name
    schedule: str
    timezone: str | None = None
    message: str | None = None


class WebhookConfig(BaseModel, defer_build=True):
    name: Name
    secret: SecretStr
    scheme: Literal["standard", "github"] = "standard"
    per_hour: Annotated[int, Field(gt=0, le=100_000)] = 60


class TriggersConfig(BaseModel, defer_build=True):
    watch: Annotated[list[str], ADD, NEEDS_TRUST] = []
    debounce: Annotated[float, Field(gt=0, le=10), NEEDS_TRUST] = 0.2
    cron: Annotated[list[Any], ADD, NEEDS_TRUST] = []
    webhooks: Annotated[list[WebhookConfig], ADD, NEEDS_TRUST] = []


class OneLayer(TriggersConfig):
    """Jobs are checked a layer at a time, so that an error names its own file."""

    cron: list[CronConfig] = []


@frozen
class Trigger:
    name: str
    identity: str
    """The same in every process that reads this entry."""
    agent: str | None
    """The agent in whose table it stands, if any."""


@frozen
class Job(Trigger):
    schedule: Schedule
    message: str | None


@frozen
class Webhook(Trigger):
    key: bytes = field(repr=False)
    scheme: str
    per_hour: int


@frozen
class ConfiguredTriggers:
    workspace: Path
    watch: tuple[Path, ...]
    debounce: float
    jobs: dict[str, Job]
    webhooks: dict[str, Webhook]


T = TypeVar("T", bound=Trigger)


def _load(config: Config) -> ConfiguredTriggers:
    workspace = config.workspace or Path.cwd()
    watch: list[Path] = []
    jobs: dict[str, Job] = {}
    webhooks: dict[str, Webhook] = {}
    for layer in config.trusted_only().layers:
        if "triggers" not in layer.values:
            continue
        table, folder = Config([layer]).table("triggers", OneLayer), layer.directory or workspace
        if table.watch or table.cron:
            require_extra("A schedule or a watched folder", "automation")
        agent = (config.agent or "default").lower() if layer.narrows else None
        at = f"{layer.name}: triggers"
        watch += [_path(folder, each, f"{at}.watch.{number}") for number, each in enumerate(table.watch)]
        for number, job in enumerate(table.cron):
            where = f"{at}.cron.{number}"
            schedule = Schedule.checked(job.schedule, job.timezone, time.time(), where)
            identity = f"cron {job.name} {agent} {folder}"
            _add(jobs, Job(job.name, identity, agent, schedule, job.message), where)
        for number, hook in enumerate(table.webhooks):
            where, identity = f"{at}.webhooks.{number}", f"webhook {hook.name} {agent} {folder}"
            webhook = Webhook(hook.name, identity, agent, _key(hook, where), hook.scheme, hook.per_hour)
            _add(webhooks, webhook, where)
    debounce = config.table("triggers", TriggersConfig).debounce
    return ConfiguredTriggers(workspace, tuple(dict.fromkeys(watch)), debounce, jobs, webhooks)


def _add(known: dict[str, T], new: T, where: str) -> None:
    if known.setdefault(new.name, new) is not new:
        raise ConfigError(f"{where}.name: {new.name!r} is used twice. Give each a name of its own.")


def _path(folder: Path, written: str, where: str) -> Path:
    try:
        path = (folder / Path(written.strip()).expanduser()).resolve(strict=True)
    except (OSError, RuntimeError, ValueError):
        hint = " Name a folder here, and put the glob in a rule's match." if "*" in written else ""
        raise ConfigError(f"{where}: there is no file or folder {written!r} in {folder}.{hint}") from None
    if not written.strip():
        raise ConfigError(f'{where} is blank. Write "." for the whole workspace.')
    if ".minimal_agent" in path.parts or path.is_relative_to(user_dir().resolve()):
        raise ConfigError(f"{where}: {written!r} holds the agent's own records, which are never watched.")
    return path


def _key(hook: WebhookConfig, where: str) -> bytes:
    secret = hook.secret.get_secret_value().strip()
    key = secret.encode()
    if hook.scheme == "standard" and secret.startswith("whsec_"):
        try:
            key = base64.b64decode(secret.removeprefix("whsec_") + "==")
        except ValueError:
            raise ConfigError(f"{where}.secret: what follows whsec_ must be base64.") from None
    if len(key) < MIN_SECRET_BYTES:
        raise ConfigError(
            f"{where}.secret is under {MIN_SECRET_BYTES} bytes. Make one with: openssl rand -hex 32"
        )
    return key


PLAN = Loader("triggers", _load)


def check(runtime: Runtime) -> list[Finding]:
    """For `minimal-agent doctor`."""
    try:
        plan = runtime.current.get(PLAN)
    except ConfigError as error:
        return [Finding("error", "triggers", str(error))]
    lines = [f"watches {path}" for path in plan.watch] + [f"POST /webhooks/{name}" for name in plan.webhooks]
    for job in plan.jobs.values():
        due = datetime.fromtimestamp(job.schedule.after(time.time()), job.schedule.zone)
        lines.append(f"{job.name} is next due at {due:%Y-%m-%d %H:%M %Z}")
    return [Finding("ok", "triggers", line) for line in lines]
