lull(1)

# NAME

lull - run a web application on demand behind a systemd socket

# SYNOPSIS

*lull serve* [*-c* _FILE_] [*--listen* _ADDR_]... [*--control* _PATH_]++
*lull copy-env* _ACCOUNT_ _FILE_ _COPY_++
*lull grant* [*--socket* | *--watch*] _ACCOUNT_ _PATH_...++
*lull lease* _NAME_ [*--with* _UNIT_]... [*--unit* _UNIT_]++
*lull close-ports* _NAME_++
*lull container* _STEP_ _ARGUMENT_...++
*lull run* *--listen* _ADDR_ [*-c* _FILE_ | _APP_] [*--control* _PATH_]++
*lull check* [_NAME_ | *-c* _FILE_] [*--print*]++
*lull reload* [_NAME_ | *--control* _PATH_] [*--keep-apps*]++
*lull deploy* [_NAME_ | *--control* _PATH_] _DIR_++
*lull deploy* [_NAME_] *-*++
*lull deploy* _NAME_ *--image* _REF_++
*lull build* *-c* _FILE_ _DIR_++
*lull rollback* [_NAME_ | *--control* _PATH_]++
*lull pause* [_NAME_ | *--control* _PATH_]++
*lull resume* [_NAME_ | *--control* _PATH_]++
*lull wake* (_NAME_ | *--control* _PATH_) [*--for* _SPAN_ | *--* _COMMAND_...]++
*lull exec* (_NAME_ | *-c* _FILE_) [*--app* _APP_] [*--without-units*] *--* _COMMAND_...++
*lull job* _NAME_ [_JOB_ [*--foreground*]]++
*lull backup* [_NAME_]... *--output* _FILE_|*-*++
*lull restore* _FILE_|*-* [_NAME_]... [*--force*]++
*lull status* [_NAME_ | *--control* _PATH_] [*--json*] [*--check*]++
*lull logs* [_NAME_] [*-f*] [*-n* _N_] [*--since* _TIME_]++
*lull history* [_NAME_] [*--since* _SPAN_] [*--json*]++
*lull new* _NAME_ [_FLAG_]... (_APP_ | [*--unit* _UNIT_] *--connect* _ADDR_)++
*lull new* _NAME_ [_FLAG_]... *--image* _REF_ [*--* _COMMAND_...]++
*lull set* _NAME_ [_FLAG_]... [_APP_]++
*lull proxy* _NAME_++
*lull remove* _NAME_++
*lull doctor* _NAME_ [*--as* _USER_] [*--json*]++
*lull drill* _NAME_ [_FLAG_]...++
*lull drill* (*--url* _URL_ | *--socket* _PATH_) *--exec* _COMMAND_ [_FLAG_]...

# DESCRIPTION

A service _NAME_ is a socket unit that owns the listener, a service unit that
runs *lull serve*, and a file that says what to serve; see *lull.conf*(5). The
first connection starts lull, lull starts the application, and both exit when
nobody needs them. No request fails or runs twice because of a reload, a restart
or an idle exit.

The service _app_ is installed with lull and serves a welcome page:

```
systemctl enable --now app.socket
curl --unix-socket /run/app/app.sock http://localhost/
```

An _ADDR_ is _/path_, _@abstract_ or _HOST:PORT_. Wherever a _NAME_ is taken,
*--user* selects your own systemd, as in *systemctl*(1). Every verb has
*--help*, and *lull --version* prints the version. Data goes to standard output
and diagnostics to standard error.

# SERVE

Is what the service unit starts. It takes every listener in *$LISTEN_FDS*, Unix
or TCP, or else a listener on descriptor 0. With a wrong configuration it
answers the waiting clients with 503 and exits with 78.

*-c*, *--config* _FILE_
	Default: _/etc/lull/app.conf_.

*--listen* _ADDR_
	Bind a listener; may be repeated. A socket file is private until it is
	bound and then has mode 0660. A dead one is replaced; a live one, or a
	file that is no socket, is refused. Since nothing could start the server
	again, its apps sleep but it stays.

*--control* _PATH_
	The socket for *reload* and *status*, open to root and the server's own
	user. Default: _$RUNTIME_DIRECTORY/control_, or none.

*--state* _DIR_
	Where lull keeps its own records: the live release, a pause, which apps had
	failed when it went to sleep, and their compiled code. The folder is made if its parent
	exists. Default: _$STATE_DIRECTORY/.lull_. Without either, no release or pause
	outlasts the process, and the rest lies beside the control socket.

*--pidfile* _PATH_
	Keep the process id in this file.

*--log-level* debug|info|notice|warning|error
	Default: info.

SIGHUP reloads. SIGTERM and SIGINT drain: requests in progress finish, idle
connections are answered once more or left with systemd for the next server, and
the apps stop. A second SIGINT cuts what is left.

# GRANT

Is what a service with *--readable* runs as root, at each wake and when those
files change. It lets _ACCOUNT_ read the files at or below each _PATH_ that are
open to _www-data_ and not to everybody. It follows no link below _PATH_.

*--socket*
	Let _ACCOUNT_ connect to the socket at each _PATH_ instead. A socket unit
	runs this at its start, for each service that names it in *--uses*.

# COPY-ENV

Is what _NAME.env.service_ starts for each *--env-file*. It copies _FILE_ to
where only _ACCOUNT_ can read it. If another account can change the way to
_FILE_, root reads it with that account's rights. After a failure the last copy
stays.

# LEASE

Is what _NAME.lease.socket_ starts for each connection. It keeps the *--with*
units or the *--unit* running for as long as that connection lasts, and then
stops those that lull has started and nothing else needs. The units come from
its command line, never from the client.

# CLOSE-PORTS

Is what a unit with the host's network runs first, as root. It attaches a BPF
filter to the unit's cgroup, so that only the service _NAME_ reaches the ports
that the unit opens. Where not even root may do that, it warns and succeeds.

# CONTAINER

Is what the server and the units of a service with *--image* run to have a
container started, stopped and cleared away. Its arguments are lull's own affair.

# RUN

Stands in for the socket unit, on a laptop or in a container. It holds the
listeners, starts *serve* when a client connects, and does so again after each
exit. After a failure it waits a second first. It refuses to begin with a wrong
configuration.

*--listen* _ADDR_, *-c* _FILE_, *--control* _PATH_, *--state* _DIR_, *--log-level* _LEVEL_
	As for *serve*. *--listen* is required. The control socket also answers
	while the server is asleep.

*--idle* _SPAN_
	With an _APP_: sleep after this long without work. Default: 5min.

SIGHUP reloads. SIGUSR2 restarts the server, from the program that is now
installed, and keeps up to 256 idle connections open meanwhile. SIGTERM and
SIGINT are passed on, and end *run* once the server has drained.

## APP

For *run* and *new*, one of these takes the place of a file:

*--static* _DIR_
	Serve the files in _DIR_. _/about_ serves _about.html_, and a _404.html_
	there is the page for what is missing.

*--php* _DIR_
	Serve the PHP site in _DIR_ with its own pool of *php-fpm*, or else of
	*php-cgi*. If it has an _index.php_, that gets the paths that do not exist.
	Links into its project and to packaged files become *LinksInto=*, and the
	folders that its package's config for Apache denies get *Deny=*.

	With both, a site whose _.htaccess_ files have rules gets the distribution's
	Apache as its app. If that is not installed, their folders are closed, and
	rules at the root are refused. *lull set* _NAME_ chooses again.

*--htaccess* apache|ignore
	With *--static* or *--php*: have Apache serve in any case, or disregard
	those files and serve whatever they guard.

\[*--chdir* _DIR_] *--cgi* _PROGRAM_
	Start this CGI program for each request, by default in its own folder.

\[*--chdir* _DIR_] [*--app-listen* fds|stdin|path|port] *--* _COMMAND_...
	Run an HTTP server in _DIR_, by default the present folder. The arguments
	stay text, except for two variables, with or without braces: *$PORT* for a
	server that binds its own listener, and *$STATE_DIRECTORY*, which a service
	has and *run* takes from your environment. Quote them against your shell.

	*--app-listen* is *Listen=* of *lull.conf*(5). It defaults to _port_ for a
	command that mentions *$PORT*, or to _path_ if it does so as a Unix socket.
	Otherwise it is _path_ for node, npm, npx, pnpm and yarn, _port_ for bun,
	deno, java and php, and _fds_ for the rest.

With an abstract listener, *run* serves an _APP_ to its own user alone.

# CHECK

Reads the configuration of _NAME_, by default _app_, as the server would. It
also looks for each app's program, working directory and environment files, as
the user who runs it. It wakes nothing. Each mistake is a line on standard
error:

```
shop.conf:7: unknown key IdleTimout in [Server]; did you mean IdleTimeoutSec?
```

*-c*, *--config* _FILE_
	Check this file and its drop-ins instead.

*--print*
	Print the result as one file, with every default filled in.

# RELOAD

Has the server of _NAME_, by default _app_, read its configuration again, run
*ExecDeploy=*, start each app's new code beside the old, and switch once all of it has answered at
*ReadyPath=*. If anything fails, the old code serves on, and *reload* prints the
reason with the app's last lines and exits with 1. The service is then _degraded_:
its last good release serves, also after a sleep, until a reload succeeds or the
change is undone. It also exits with 1 if the release cannot be recorded, or if it
is live and its *ExecWorker=* keeps failing.

It waits for that verdict. Unlike *systemctl reload*, it wakes a sleeping
service to get one, though not a service whose socket is stopped.

*--control* _PATH_
	Ask the server at this socket. If that one is stopping, the next has two
	seconds to appear.

*--keep-apps*
	Keep running each app whose [App] section is unchanged, with its variables.
	If one is kept, no link counts as moved.

Given a _NAME_, a reload that has passed also makes the service's timers match
its *[Job]* sections. *systemctl reload* and *--control* leave them as they are.

# DEPLOY

Makes the folder _DIR_ the release that *ReleaseLink=* leads to. It runs each
app's *ExecDeploy=* there, proves the new code as *reload* does, and only then
switches the link and the traffic. It prints each step. If one fails, it prints
the app's own error and exits with 1, and link and traffic are where they were.
A deploy waits for any other to the same link.

With *-* in place of _DIR_, the release is a tar archive on standard input, plain
or from gzip, bzip2, xz or zstd. lull makes a folder beside the other releases,
has *lull build* fill it in the service's sandbox, makes it read-only, and
deploys it. The link need not exist yet. A release that fails is removed, and
after one that passes, so are those beyond *KeepReleases=*. The service needs an
account that lasts, so not *DynamicUser=*.

*--image* _REF_
	In place of _DIR_, for a service that was made with *--image*: pull this
	image, and deploy it by its id. The old container stops first, and requests
	wait for the new one.

*--control* _PATH_
	Ask the server at this socket. Not with *-* or *--image*.

# BUILD

Is what a deploy of an archive starts, as _NAME_.build.service. It unpacks
standard input into _DIR_, and runs each app's *ExecBuild=* there. It refuses an
archive that is cut short, is silent for 5 minutes, holds more than 2 GiB or a
million files and folders, or has a device, a pipe or a path with *..* in it.

*-c*, *--config* _FILE_
	The config, whose *ReleaseLink=* stands for _DIR_.

# ROLLBACK

Returns to the release that served before this one, as a *deploy* that runs no
*ExecDeploy=*. A second rollback undoes the first. While the link leads to a
release that was refused, a rollback points it at the one that serves.

An app can forge its service's records, so root goes by its own note of where
the link has led, and refuses a folder that contradicts it. With *--control*,
root deploys and rolls back with the rights of that socket's owner.

*--control* _PATH_
	Ask the server at this socket.

# PAUSE

Waits up to an hour for the jobs that run. Then it lets the apps finish their
requests and holds, stops them, and returns once they are gone. Files are still served. A request for an app waits up to
*ResponseTimeoutSec=*, and then gets 503 with *Retry-After*. Jobs wait up to an
hour, and a reload or deploy is refused. The pause outlasts a sleep and a reboot,
and fails if it cannot be recorded.

*--control* _PATH_
	Ask the server at this socket.

# RESUME

Ends a pause. The requests that wait go on to their apps.

*--control* _PATH_
	Ask the server at this socket.

# WAKE

Starts the service's apps and their units, and returns once they answer. It
fails with the reason if one does not, or if the service is paused. They sleep
again after *IdleTimeoutSec=*.

With a _COMMAND_, it runs that as yourself, keeps them awake meanwhile, and
exits with its status. The command is not run if a *--with* unit is down. If
those units run and only the app is broken or paused, it is run with a warning.

*--for* _SPAN_
	Keep them awake for this long, and return at once. A shorter span does not
	end a longer one; a pause or a restart of the service does.

*--control* _PATH_
	Ask the server at this socket.

# EXEC

Runs _COMMAND_ as the service's app runs: with its account, sandbox, limits,
credentials, folder and environment. The *--with* units run for as long as the
command does, and it is not run if one of them does not start. The service itself
is neither woken nor kept awake; while it runs, the command shares its _/tmp_ and
its private network.

At a terminal, the command gets a terminal of its own. Otherwise its input and
output pass through unchanged. The arguments stay text. SIGINT, SIGTERM, SIGHUP
and SIGQUIT are passed on; the same one a second time stops the command, at
worst with SIGKILL. What it leaves in the background ends with it.

The exit status is the command's, 128 plus the number of a signal that ended it,
127 if it was not found, 126 if it could not be executed, and 1 if lull could
not get that far or lost some of its output. It needs root, except with
*--user*. Meanwhile, the command is the unit _NAME.exec.ID.service_.

*--app* _APP_
	Whose folder and environment it gets. Default: the only app without
	*Connect=*.

*-c*, *--config* _FILE_
	Take the folder and environment from _FILE_, and run the command as
	yourself, without systemd.

*--without-units*
	Do not start the *--with* units, and run the command even if they are down.

# JOB

Lists the service's *[Job]* sections, each with its next run and its last
result. With _JOB_, runs that one as its timer would, or joins a run in
progress. It then prints the job's output from the journal, and exits with its
status. While the service is degraded, the jobs are those of the live release.

A job has the units _NAME.job.JOB.timer_ and _NAME.job.JOB.service_, which
*reload* writes and *remove* deletes. Its output is in *journalctl -u*
_NAME.job.JOB_.

*--foreground*
	Run it as *exec* would, on this terminal and even beside a scheduled run.
	The result is not kept.

*-c*, *--config* _FILE_
	In place of _NAME_: run _JOB_ of this file as yourself, without systemd.

# BACKUP

Writes one tar archive of the named services, or of all that *new* has made:
their flags, configs, drop-ins, environment files, proxy files and data, the
output of each *ExecBackup=*, and the live release if *deploy* made its folder.
It names what it leaves out, such as programs, code folders and images.

A service is copied while it serves, and paused only to copy what has changed.
The pause ends with the command. It also ends, and the backup fails, before a
waiting request would. If any service fails, or has *--with* and no
*ExecBackup=*, there is no archive. The copy needs as much room as the data, in
*TMPDIR* or else beside the state folders.

*-o*, *--output* _FILE_|*-*
	A file, which only its owner can read and which is replaced once the new one
	is whole; or the standard output.

*-c*, *--config* _FILE_
	In place of all that: run *ExecBackup=* of the app that is named, as yourself.

# RESTORE

Makes the named services of an archive anew, or all of them. The archive is a
file or the standard input, plain or compressed. Nothing changes unless it is
whole and the host has the programs, code folders, units and room that it needs.

Each service gets its data with the owners by name, its units from its flags,
its dump through *ExecRestore=*, and its jobs. One request proves it. If a step
fails, that service is put back as it was, the others go on, and the exit status
is 1.

*--force*
	Replace a service that exists. Its clients wait meanwhile, and what it had is
	kept in a folder that the command names.

*--undo* _NAME_
	Take back a restore whose command was killed. The unit _NAME.restore.service_
	runs this by itself, also after a reboot, while _NAME.gate.service_ keeps the
	service from starting. Both exist only during a restore.

*-c*, *--config* _FILE_
	In place of all that: run *ExecRestore=* of the app that is named, as
	yourself.

# STATUS

Shows one service and its apps, or without _NAME_ a table of all services. It
never wakes one. Users other than root and the service's own see only what
systemd tells them.

```
NAME  STATE    MEMORY  LAST REQUEST      SLEEPS IN  AWAKE BECAUSE
blog  asleep   -       over 2h 4min ago  -          -
shop  serving  41.3M   12s ago           4min 48s   idle timer
```

A service is _asleep_, _serving_, _paused_, _draining_, _failed_, or _stopped_ if its
socket unit is not listening. An app is _asleep_, _starting_, _running_,
_napping_, _stopping_ or _failed_. The table says _napping_ for a service that only
naps keep awake. The memory is the proportional set size of the server
and all its descendants. The exit status is 1 if a service has failed, or if the
named one is stopped.

*--check*
	For monitoring. The exit status is also 1 if an app has failed or hangs, if
	a service is degraded, or if a sleeping service has a wrong configuration, and standard error gets a
	line for each. An app stays _failed_ across a sleep or a reboot, until it
	answers again or a reload succeeds. Only root and the service's own user can
	check; for others the status is 1.

*--control* _PATH_
	Ask the server at this socket. If none listens there, it counts as asleep.

*--json*
	Print an object, or for all services an array. Every key is always there,
	and is null where it does not apply. The counts start anew at each wake.

	A service has *name*, *state*, *pid*, *generation*, *requests*,
	*connections*, *awake_because*, *last_error*, *release* (a folder),
	*degraded* (the reason), *memory_bytes*, *uptime_ms*,
	*last_request_ms* (how long ago), *sleeps_in_ms*, *asleep_for_ms* and
	*apps*.

	An app has *name*, *state*, *awake_because*, *last_error*, *pid*,
	*instances*, *active*, *queued*, *requests*, *starts*, *failures*,
	*sleeps_in_ms*, *rests_because* (*low memory* if it sleeps or naps before
	its time), *naps* and *nap_obstacle* (why it sleeps in spite of
	*NapSec=*).

# LOGS

Shows the journal of _NAME_, by default _app_, as one stream, by way of
*journalctl*(1): lull, the application, its workers, its jobs, and what systemd
says of them. Of a *lull exec* it has the start and the end; the output went to
the caller. It wakes nothing, and needs root or the group _systemd-journal_.

Entries are chosen by their unit, so no other service can add any. The units are
_NAME.service_, _NAME.socket_, and those whose names go on from _NAME.env_,
_NAME.job_, _NAME.exec_, _NAME.build_, _NAME.container_, _NAME.lease_,
_NAME.readable_, _NAME.restore_ or _NAME.gate_; and the app's own *--unit*.

*-f*, *--follow*
	Keep printing new entries, also of units that do not exist yet.

*-n*, *--lines* _N_
	Only the last _N_ entries. Default: all, or 10 with *-f* and no *--since*.

*--since* _TIME_
	A span back from now, such as _2h_, or a time as in *systemd.time*(7), such
	as _today_, _14:30_ or _2026-03-01_.

# HISTORY

Shows how often _NAME_, by default _app_, was woken, how long it slept, the ten
most frequent causes and the latest wakes. It ends with the config lines that
would stop crawlers and polls; see *NoWakeAgents=*, *Wake=* and *File=* in
*lull.conf*(5). None is given that would have stopped one of the wakes by a
visitor, or by a program with a method other than GET and HEAD. It reads the
journal and wakes nothing, so it needs root or the group _systemd-journal_.

A wake is a request that finds its app asleep or napping. In a service that has
no app to start, it is the request that starts lull. The service counts as awake
while any of its apps is, and as asleep while the host is off.

*--since* _SPAN_
	How far to look back, for up to 100,000 wakes. Default: 30d.

*--json*
	Print an object with *name*, *since*, *until*, *wakes_per_day*, *asleep_ms*,
	*napping_ms*, *awake_ms*, *cold_median_ms*, *nap_median_ms*,
	*low_memory_rests* (how often it rested early),
	*dropped_entries* (by journald, so wakes may be missing), *causes*,
	*config* (the suggested lines, or null) and *wakes*. Times are in UTC, as in
	RFC 3339. A history of less than a day counts as one day.

	A cause has *kind* (file, crawler, program, poll, visitor or lull),
	*subject*, *wakes*, *stopped* (by the present configuration) and *config*.
	One wake can count for two: for an agent and for a path.

	A wake has *at*, *from*, *method*, *path*, *agent*, *took_ms* (until the
	head of the answer), *answered*, *app* and *kind* (cold, nap or server).
	The oldest comes first.

In the journal, a wake has the fields *LULL_APP*, *LULL_WAKE* (the kind),
*LULL_WAKE_USEC*, *LULL_WAKE_ANSWERED*, *HTTP_CLIENT*, *HTTP_METHOD*, *HTTP_PATH*
(up to 1024 bytes, without the query), *HTTP_USER_AGENT* (up to 512 bytes) and
*HTTP_WANTS_PAGE*. A byte that cannot be printed is written \\xNN. Other entries
have *LULL_ACTIVITY*: awake, napping or asleep; and one with only *LULL_APP* says
that it rested early for lack of memory. *LULL_RECORD* is the version of
all, and *--log-level* must be info or debug for them to be written. While the
service logs more than 500 entries in 30s, they have the priority of warnings,
which journald limits apart.

# NEW

Makes a sandboxed service for an _APP_: its units, its configuration, its
account _lull-NAME_ with the state folder _/var/lib/lull/NAME_, and where SELinux
is enabled its policy module. It refuses a name that other software has. Then it
prints the lines for the proxy; the rest of its output is comments. A link named
_current_ on the path of the app's folder or program becomes *ReleaseLink=*.
If it does not exist yet, the first *deploy* makes it, and *--now* tries nothing.

*--now*
	Also enable and start the socket, and prove the service with one request.
	An app that turns out to want a TCP port gets *--app-listen port* or
	*--port*, and one that locks a file gets *--replace stop-first*. If the
	request fails, the files stay, and the error has the app's last lines and
	the flag that would let it past the sandbox. It also fails if the app
	answers, but is refused a file that it needs or a folder that it writes to.

*--user*
	Make a service of your own systemd. It runs as you, so *--account*,
	*--writable*, *--readable* and *--mail* are refused. The lines for the proxy are printed
	only with *--proxy-group*, which lets that group pass through
	*$XDG_RUNTIME_DIR*, or with *--proxy*, for one that you run yourself.

*--root* _DIR_
	Write below _DIR_, as for an image, and leave systemd alone.

*--dry-run*
	Print the files instead of writing them.

*--config* _FILE_
	Take _FILE_ as the service's configuration, such as the one that *remove* saved.

*--force*
	Start afresh in place of an earlier *new*. The flags and edits that this
	drops are listed, and the old files are copied to
	_/etc/lull/replaced/NAME_.

## The proxy

*--domain* _HOST_
	A name of the site, by default _NAME.localhost_; may be repeated. The first
	is also *ReadyHost=*.

*--proxy* nginx|apache|caddy
	Whose lines to print. Default: nginx.

*--proxy-file* _FILE_
	Save the site there instead. That file is yours to edit, and includes lull's
	lines from _/etc/lull/NAME.PROXY_. A new *--domain* changes the names in it, or
	the command fails. A file with no site of the service is left alone.

*--proxy-group* _GROUP_
	Who may connect. Default: the group of the installed proxy, or with *--user*
	your own.

## The sandbox

*--account* _USER_
	Run as this user instead of _lull-NAME_.

*--network* none|outbound
	Whether the app may open network connections. Either way nobody else can
	reach its ports, except with *outbound* and *--user*. Default: none.

*--writable* _DIR_
	An existing folder that the app may change; may be repeated. The account
	must be allowed to as well. It is given an empty folder of root's below
	_/srv_, _/opt_, _/var/cache_, _/var/lib_, _/var/log_ or _/var/www_.

*--readable* _PATH_
	Let the app read the files at or below _PATH_ that are open to _www-data_,
	such as a package's settings; may be repeated. Each gets an entry in its
	access control list, which *lull grant --watch* renews while the service
	is awake. Up to 100,000 files and 32 levels for each _PATH_.

*--allow-call* _CALL_
	A system call, or a group such as _@resources_, that the filter lets
	through; may be repeated.

*--mail*
	Let the app send mail with Postfix's *sendmail*, which otherwise fails at
	once.

*--uses* _SERVICE_
	Let the service's account connect to _/run/SERVICE/SERVICE.sock_, which
	wakes that service; may be given 16 times.

*--memory-max* _SIZE_
	*MemoryMax=* for lull and the app together. In a reload, the old and the new
	copy of the app share it.

## Waking and sleeping

*--idle* _SPAN_
	Sleep after this long without a request. Default: 5min.

*--nap* _SPAN_
	Before that sleep, keep the app alive for this long with its memory paged
	out; see *NapSec=* in *lull.conf*(5). The unit gets a delegated cgroup for
	it. 0 turns it off. Where the host cannot page out, a warning says why, and
	the app sleeps instead.

*--always-on*
	Start at boot, and never sleep.

*--waiting-page* _SPAN_
	A browser that has waited this long for the app to start gets a page that
	waits for it; see *WaitingPageSec=* in *lull.conf*(5).

*--with* _UNIT_
	Start this unit before the app, start it again if it dies, and stop it when
	no app, job or command needs it; may be given 8 times. A unit that is
	enabled, or was started by hand, is never stopped.

*--ready-path* _PATH_, *--replace* overlap|stop-first
	*ReadyPath=* and *Replace=* of *lull.conf*(5).

## The app

*--env* _NAME_=_VALUE_
	A variable for the app; may be repeated. Every user can read it in the
	configuration.

*--env-file* _FILE_
	A _.env_ file of variables, which may be readable by root alone; may be
	repeated. Each wake and each reload reads it again.

*--port* _N_
	The port, from 1024 up, that a _COMMAND_ binds whatever it is given. The app
	runs one copy at a time. With *--image* it may be any, and is by default the
	one that the image exposes.

*--image* _REF_
	In place of an _APP_: pull this container image, and run it with Podman 5 or
	later, under user ids of its own. A _COMMAND_ replaces the image's *CMD*.
	*exec*, jobs and the app's other commands each get a container too, past the
	image's *ENTRYPOINT*. *--network outbound* needs *pasta*(1). Not with *--user*,
	*--root*, *--account*, *--writable*, *--allow-call* or *--uses*, nor under SELinux.

*--volume* _PATH_
	With *--image*: a folder in the container that keeps its data, like each
	*VOLUME* of the image; may be given 32 times.

*--connect* _ADDR_
	In place of an _APP_: pass requests to a server that has a unit of its own.

*--unit* _UNIT_
	With *--connect*: that unit is the app. lull starts it for a request, stops
	it when idle, replaces it if it dies or hangs, restarts it for a reload and
	stops it for a pause. See *Lease=* in *lull.conf*(5).

# SET

Takes the flags of *new*, changes those that are given and keeps the others. A
flag that may be repeated adds to its list, except that *--domain* replaces it. A
new _COMMAND_ keeps the old one's folder. With *--image* it is the container's,
and *--unset command* takes it away; *--unset image* makes it the host's.

The units are written anew, even without a flag. Edits in them move to the drop-in
_00-lull-edits.conf_. In the configuration, only the keys of the given flags
change, and the unedited lines that lull worked out, such as PHP's path or a site's
server. An edit that cannot stay is named, and its file is copied to
_/etc/lull/replaced/NAME_. *--network*, *--account*, *--memory-max* and
*--proxy-group* are refused if a drop-in of yours would defeat them.

If the socket listens, *set* reloads or restarts the service and makes one
request. If that fails, or *set* is interrupted, the change is undone and the
exit status is 1. A change that serves but has a flaw, such as a failing worker,
stays, also with status 1. It ends by printing the service's flags. A paused
service is refused until *resume*.

The first *set* imports the units of an earlier version. A service with
*DynamicUser=* gets its real account then. It is restarted, and systemd moves its
data out of _/var/lib/private_.

*--unset* _FLAG_[=_VALUE_]
	Take a flag away, or one of its values: *--unset mail*, *--unset env=DEBUG*,
	*--unset writable=/srv/media*. May be repeated.

*--now*
	Also enable and start a service that is stopped.

*--root* _DIR_, *--dry-run*
	As for *new*.

# PROXY

Prints the lines for the proxy of _NAME_ again, with its present *--proxy* and
*--domain*.

*--root* _DIR_
	Read the service below _DIR_.

# REMOVE

Stops a service that *new* made, letting it drain, and deletes what *new* wrote.
The application, its state folder, the account that owns it and your drop-ins
stay. So does the proxy's configuration, which *remove* names. It copies each
file that may hold edits to _/etc/lull/replaced/NAME_, and prints a *lull new*
that makes the same service again.

*--root* _DIR_
	Delete below _DIR_, and leave systemd alone.

# DOCTOR

Tells why a proxy gets no answer from a service. It examines the units, the path
to the socket, the proxy and its names for the site, the configuration, the data
and the SELinux labels, and makes one request, which wakes the service. It changes nothing. Causes are listed
before their consequences, so fix the first failure first. The exit status is 1
if there is one.

*--as* _USER_
	Who must get through. Default: the proxy's user. Only root can make the
	request as another user.

*--json*
	Print an object with *name*, *as*, *socket*, *healthy* and *findings*. A
	finding has *check*, *level* (ok, skipped, warning or failure), *message*
	and *fix*.

# DRILL

Sends requests to a server while it is restarted, reloaded or left to idle, and
counts those that fail. It sends none twice. The server is the service _NAME_,
or any HTTP server given by *--exec* with *--url* or *--socket*.

The exit status is 0 only if no request failed, the listener was not bound anew,
and every action was seen to happen: a process of the server ended or executed
anew, or lull's generation changed, which needs its control socket. With *--url*
alone, or where the server's processes cannot be seen, it is enough that a field
or the body of the answer changed which stays the same without an action.

The first response sets the normal status. A request fails as _refused_,
_reset_, _reset-on-reuse_ (a kept-alive connection was closed without notice),
_cut_, _timeout_, _status_ or _malformed_. One that was held across the action
fails as _slow-upload_ or _slow-download_. The requests are real: choose a method
and path that do no harm.

*--action* restart|reload|idle
	What to do to the service _NAME_. Default: restart.

*--exec* _COMMAND_
	The shell command that restarts or reloads another server.

*--socket* _PATH_
	The Unix socket of that server.

*--trust-action*
	Do not look for proof that the action happened. For a server that reloads
	within its processes.

*--url* _URL_
	Send the requests here: to the server or to a proxy in front of it, in plain
	HTTP on loopback. It gets *--timeout* to give its first answer.

*--host* _HOST_
	The *Host* of the requests. Default: the name in *--url*. If that is only an
	address or _localhost_, or there is none, it is the service's *ReadyHost=* or
	first *--domain*; without those, _NAME.localhost_ through a proxy.

*--method* _METHOD_, *--path* _PATH_
	Default: GET and /. Each request has its own id in *X-Lull-Drill*, which is
	also the body of a POST, PUT or PATCH.

*--header* _FIELD_
	Add one field, such as _'Accept: text/html'_; may be repeated, up to 32K in
	all. *Connection*, *Content-Length*, *Transfer-Encoding* and *X-Lull-Drill*
	are the drill's to set. No report shows a value.

*--body-file* _FILE_
	Send this file, of up to 64M, as the body. The default method is then POST.

*--hold* _SPAN_
	How long to hold a slow upload and a slow download across each action; 0
	for neither. Default: 1s, but at most a quarter of *--max-stall* and of
	*--timeout*. A request without a body has no upload, and *--action* idle has
	neither.

*--download* _PATH_
	GET this as the slow download, in place of the usual request. It should
	have 1 MB or more.

*--cycles* _N_, *--concurrency* _N_
	How many actions, by default 10 and for idle 1; and how many clients, by
	default 8.

*--max-stall* _SPAN_
	Also fail if a request takes longer, except for the first, which may have
	to wake the server.

*--timeout* _SPAN_, *--time-limit* _SPAN_
	How long to wait for one response or effect, by default 10s; and for the
	whole drill, by default 10min or 10s a cycle.

*--json*, *--report* _FILE.html_, *--junit* _FILE.xml_
	Print the result as JSON; also write it as a page with a chart; also write
	it as JUnit XML, with a test case for each cycle and one for the verdict.

# EXIT STATUS

*0*
	Success. A sleeping service is a healthy one.

*1*
	Failure.

*2*
	Wrong usage.

*78*
	*serve* was started with a wrong configuration.

# ENVIRONMENT

*RUNTIME_DIRECTORY*
	The folder of the default control socket. If that socket exists, *reload*
	and *status* ask it when they are given neither _NAME_ nor *--control*.

*XDG_CONFIG_HOME*, *XDG_RUNTIME_DIR*
	With *--user*, these take the place of _/etc_ and _/run_.

*LULL_DELEGATED*
	With 1, the server may divide its cgroup for *NapSec=*; with 0 it may not.
	Without the variable it may if its account owns that cgroup and not the one
	above, as with *Delegate=* and *User=*.

*LULL_LEASE*, *LULL_LEASE_WITH*
	The path of the service's lease socket, and whether there are *--with* units
	behind it. *new* sets them for the server.

*TMPDIR*
	Where *backup* makes its copy.

*NO_COLOR*
	Turns off colour, which is only ever used on a terminal.

# FILES

_/etc/lull/NAME.conf_, _/etc/lull/NAME.conf.d/_
	What the service serves.

_/etc/lull/rendered/NAME_
	A copy of what lull wrote for it, by which *set* tells your edits.

_/etc/lull/NAME.nginx_, _NAME.nginx-upstream_, _NAME.apache_, _NAME.caddy_
	What its *--proxy-file* includes.

_/run/NAME/NAME.sock_
	Its listener, open to the proxy's group.

_/run/lull/NAME/control_
	Its control socket, while it is awake.

_/run/lull/NAME.lease_, _/run/lull/leases.d/_
	With *--with* or *--unit*: its lease socket, and the notes of which units
	lull has started.

_/var/lib/lull/NAME/_
	Its data, and the home of its account.

_/var/lib/lull/NAME/volumes/_, _/var/lib/lull-releases/NAME/_
	With *--image*: its volumes, and its releases.

_/run/lull/NAME.container/_
	With *--image*: the socket for its containers, their network, and a mount of
	the volumes.

_/var/lib/lull/.switches/NAME_
	Root's note of where its *ReleaseLink=* has led.

_/var/cache/lull/NAME.build/_
	The home of its *ExecBuild=*. It can be deleted at any time between builds.

_/var/lib/lull/.lull-replaced/NAME/_
	What *restore* has replaced. Delete it when you no longer need it.

_/run/lull/NAME.env/_
	Its copies of each *--env-file*, which only its account can read.

# EXAMPLES

Try an app without systemd:

```
lull run --listen 127.0.0.1:8080 --idle 30s -- gunicorn shop:app
```

Deploy a release. If it is broken, the old one serves on and the link stays.

```
lull deploy shop /srv/shop/releases/42
```

Deploy a commit from another machine:

```
git archive HEAD | ssh host sudo lull deploy shop -
```

Find out whether a restart loses POSTs behind the local proxy:

```
lull drill shop --url http://127.0.0.1:8080/ping --method POST
```

# SEE ALSO

*lull.conf*(5), *lull*(3), *lull_selinux*(8), *systemd.socket*(5)
