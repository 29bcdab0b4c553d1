lull.conf(5)

# NAME

lull.conf - what a lull service serves

# SYNOPSIS

_/etc/lull/NAME.conf_++
_/etc/lull/NAME.conf.d/\*.conf_

```
[Server]
IdleTimeoutSec=5min

[App shop]
ExecStart=/usr/bin/gunicorn --workers 2 shop:app
WorkingDirectory=/srv/shop/current

[Route /static]
Root=/srv/shop/current/static

[Route /]
App=shop
```

# DESCRIPTION

Routes send each request to a folder or an app. Where the service listens and
who it runs as is set in its units, not here.

The file is read at every wake and reload, so *a saved change takes effect at
the next wake even without a reload*, once it has passed. Only a new folder for
an app with *ExecDeploy=* waits for a reload. Run *lull check* after editing, and
*lull check --print* to see every value in force. See *lull*(1).

Drop-ins are read after the file, in the byte order of their names. A section
that appears again is continued. The services of your own systemd have their
files in _$XDG_CONFIG_HOME/lull_.

# SYNTAX

The syntax is that of *systemd.syntax*(7), without % specifiers. A line is a
_[Section]_, a _Key=value_, or a comment that starts with # or ;. Elsewhere in a
line those two are ordinary text. A backslash at the end continues the line.

The text is UTF-8. A byte order mark, CRLF, indentation, blanks around = and the
letter case of keys and section types change nothing. An unknown key, a wrong
value, or a key that could have no effect is an error that names its line.

A later assignment replaces an earlier one, and an empty one brings back the
default. Keys marked _list_ accumulate instead, and an empty value empties them.
The first assignment to a list replaces its default.

_span_
	*500ms*, *30s*, *1min 30s*, *1.5h*, *2d*, *1w*, a number of seconds, or
	*infinity*. Only *DrainTimeoutSec=*, *StopTimeoutSec=* and
	*IdleStopTimeoutSec=* may be 0.

_size_
	Bytes, with *K*, *M*, *G* or *T* for powers of 1024, or *infinity*.

_boolean_
	*yes*, *true*, *on* or *1*; *no*, *false*, *off* or *0*.

_path_
	The whole value, blanks included; quotes around it are optional. A
	relative path starts at the folder of the file that holds it, which for a
	drop-in is _NAME.conf.d_. Neither ~ nor variables expand.

_words_
	Separated by blanks. Single and double quotes group, and the escapes
	\\n, \\t, \\s, \\", \\\\ and \\xNN work inside and outside them.

# [Server]

*IdleTimeoutSec=*_span_
	Exit after this long without a request, once no app runs and no
	connection is open. Default: 5min.

*KeepAliveTimeoutSec=*_span_
	Close a connection that is silent between requests. Keep it above the
	proxy's own limit, so that the proxy closes first. Default: 75s.

*HeaderTimeoutSec=*_span_
	The time for a whole request head, on a new connection counted from its
	acceptance. Default: 30s.

*TransferTimeoutSec=*_span_
	Drop a client that makes no progress on a body, in either direction, for
	this long, and log that. The kernel shows a reader's progress in steps of up
	to 64K. Default: 60s.

*DrainTimeoutSec=*_span_
	What still runs this long after a stop or a reload is cut, and logged.
	Default: 30s.

*MaxHeaderSize=*_size_
	A request whose line and fields are larger together gets 431, as does one
	with more than 128 fields. From 1K to 256K. Each open connection takes
	16K of memory more than this. Raising it above 16K takes a restart, as
	*lull reload* then says. Default: 16K.

*MaxBodySize=*_size_
	A larger request body gets 413. Default: 64M.

*MaxConnections=*_number_
	Further clients wait in the listener's backlog, and lull makes room for
	them: it ends connections with their responses, and closes those that have
	been silent for a second, the longest first. Default: 1024.

	Apps and downloads of 64K or more get all but an eighth of the connections,
	or all but 16. A request beyond that waits. While further clients do too, it
	gets 503 after a second, or at once if its app has answered none for that
	long. The rest is a reserve for small files, health and handlers, and half of
	it also for an app with hardly any request. While clients wait, a refused
	upload is answered after 100ms without the rest of its body, and a client in
	the reserve that has neither sent nor read for a second is cut.

*AllowUsers=*_words_, *AllowGroups=*_words_ (lists)
	Names or numeric ids. If either is set, a client gets 403 unless the
	kernel reports one of these users or groups for it; supplementary groups
	count. An abstract socket has no mode, and so needs one of the two. By
	default, whoever can connect is served.

*TrustedProxies=*_words_ (list)
	IP addresses or networks, such as *10.0.0.0/8*, whose *X-Forwarded-\**
	fields are believed. Those of a peer on a Unix socket always are.

*HealthPath=*_/path_
	Answers 200 while every app is asleep, napping or running, and 503 while one has
	failed or hangs, with the apps' states as JSON. *off* or an empty value turns it
	off. Here and in *MetricsPath=*, a slash that is sent as %2F does not match.
	Default: /~/health.

*MetricsPath=*_/path_
	Answers with counters in Prometheus's text format. Default: off.

	Requests for health and metrics are no activity: they wake no app, reset
	no timer, and close their connection.

*AccessLog=*_boolean_
	Log one entry for each request, in the journal with fields. Default: no.

*ReleaseLink=*_path_
	The link that *lull deploy* switches, such as _/srv/shop/current_. Every path
	through it means the folder of the live release: in a *Root=*, and in
	arguments and variables too. So does a path that reaches it by another link,
	except in a variable. A command with a relative path through it fails a
	reload or deploy.

*KeepReleases=*_count_
	How many of the folders that *lull deploy* has made stay after a deploy, the
	live one included. The live one, the one before, and any in which a process
	still works always stay. Other folders are never touched. Default: 5.

*NoWakeAgents=*_words_ (list)
	Patterns, as in *glob*(7), for the whole *User-Agent* in any letter case,
	such as *\*bot\* "Uptime Kuma/\*"*. A request that matches is treated as on
	a route with *Wake=no*. The pattern *""* is for a request without an agent;
	*[\*]* and *[,]* are those characters themselves. *lull history* suggests
	patterns. The requests of *lull new*, *set* and *doctor*, whose agent starts
	with _lull/_, wake an app in spite of both keys.

*MinAvailableMemory=*_size_|_share_
	While the host has less memory available than this, idle apps nap or sleep
	before their *IdleTimeoutSec=*, the longest idle of all services first. An
	app must have been idle for 10s to 60s, by how long its start took, or for
	1s if a wake would not fit otherwise. One that has work, *AlwaysOn=* or
	*IdleTimeoutSec=infinity* is never touched. A wake that would leave less
	than half of this waits for up to 2s, or for up to 20s if it does not fit
	at all, and then starts anyway. A share is of the host's memory. 0 turns
	all of this off for the service. Default: 10%.

# [App NAME]

_NAME_ has up to 40 letters, digits, -, \_ and dots. The app starts with the
first request that a route sends to it.

*Protocol=*http|fastcgi|cgi
	Default: http.

*ExecStart=*_words_
	The command. No shell runs it. A program's bare name is looked up in
	*$PATH*; a relative one with a slash starts at the file's folder.
	*${NAME}* expands to one word, *$NAME* alone to as many words as it holds,
	and *$$* to a dollar sign. *$PORT* and *$STATE_DIRECTORY* need no braces at
	the start of a word or after : or =, as in *--bind 127.0.0.1:$PORT*.

	For *&&*, *|*, *;*, *>*, *$(...)* and the like, write *sh -c '...'*. In every
	*Exec* key, such an operator without quotes fails *lull check*, a reload, a
	deploy and the job that has it. In quotes or in an option's value it is an
	argument, as is a single *|*, *&* or *;* inside a word such as a URL.

	With *Protocol=cgi* it runs once for each request, and gets a route's
	script as its last argument unless it names *${SCRIPT_FILENAME}* itself.
	Without it, such an app runs the scripts themselves.

	With *Protocol=fastcgi* and *Listen=stdin*, *php-fpm* without *-y* gets its
	config from lull: workers on demand, by *PHP_FCGI_CHILDREN* and
	*PHP_FCGI_MAX_REQUESTS*. It is stopped with SIGQUIT, which lets scripts
	finish. Every app has *MaxBodySize=* in *$LULL_MAX_BODY_SIZE*, in bytes, or
	0 for no limit.

	*apache2* or *httpd*, without *-f* or a flag that keeps it in the foreground,
	also gets its config from lull. It serves the *Root=* of each route that leads
	to it, by the _.htaccess_ files there, with PHP as a module unless *Scripts=*
	is empty. *Listen=* is _port_, and *Concurrency=* is 4 by default. What lull
	hides in a root stays hidden. Add directives with *-c*.

*ExecStartPre=*_words_ (list)
	Commands that run one after the other before each start, a wake included,
	with the app's environment and folder. Instances that start together share
	one run. If one fails, or they take longer than *StartTimeoutSec=*, the
	start has failed.

*ExecWorker=*_words_ (list)
	Each is a background process that runs while the app is awake, once for all
	its instances. On a reload the new ones start at the switch, and the old
	ones stop with the old code. One that exits is started again after 100ms,
	and after twice as long each time, up to 30s. Status 0 is no failure. After
	three failures in a row, health and *lull status --check* fail, as does the
	reload that has started it. A worker keeps the app awake only by computing or
	by a hold.

*ExecBuild=*_words_ (list)
	Commands such as *npm ci*, for a release that comes as an archive. They run
	before *ExecDeploy=*, with the app's account, sandbox and environment, but in
	the release's own folder. A relative program starts there too.
	Unlike the app they may write there and use the network, and
	*$HOME* is a cache that lasts from one build to the next. If one fails, so
	does the deploy. For a static site, write an *[App]* section with no other
	command, which no route names.

*ExecDeploy=*_words_ (list)
	Commands such as a migration, with the app's environment and folder. They run
	once for a reload or deploy, in the new release and before its code starts;
	never for a wake or a rollback. If one fails, so does the deploy. No new
	folder goes live before they have passed there. With
	*Replace=stop-first*, the old code has stopped by then.

*ExecBackup=*_words_, *ExecRestore=*_words_
	For data outside the service's folders, such as a database. *lull backup*
	puts the standard output of the first into the archive, and *lull restore*
	gives it to the second as its standard input. Both run as *lull exec* would
	run them, and fail by their exit status. *ExecBackup=* may run more than once,
	and *ExecRestore=* must replace what is there.

*Connect=*_/path_|_@abstract_|_host:port_
	In place of *ExecStart=*: a server that someone else runs, such as
	php-fpm. A host name is resolved when the file is read. It may start
	together with lull: until it has taken a connection, requests wait for it, at
	most until *StartTimeoutSec=* after lull's own start. One that is down or
	hangs counts as failed until it answers again.

	In a service with *--with* units, the first request starts those, and waits
	until the server answers *ReadyPath=*. Idleness stops them.

*Lease=*_boolean_
	The server at *Connect=* is the unit that *lull new --unit* has named. lull
	starts, stops and replaces that as it does a process, and it is ready when
	it answers *ReadyPath=*. It implies *Replace=stop-first*, and only one app
	can have it. Default: no.

*Image=*_path_
	Run each command of the app in a container, from the release that
	*lull new --image* or *lull deploy --image* has made at this path. It needs
	*Port=*. *ExecStart=* is then optional, and replaces the image's *CMD*. A
	container gets the app's variables and none of the service's.

*Listen=*fds|stdin|path|port
	How each instance gets its private listener. Default: fds, and for FastCGI
	stdin.

	- *fds*: as descriptor 3, announced by *$LISTEN_FDS*
	- *stdin*: as descriptor 0
	- *path*: it binds the Unix socket named by *$PORT*
	- *port*: it binds the port in *$PORT*, on 127.0.0.1 or ::1

*Port=*_number_
	The port of an app that always binds the same one. It implies *Listen=port*,
	and *Replace=stop-first* since only one copy can run. If another process
	listens there, the start fails and that process gets no request.

*WorkingDirectory=*_path_
	Links in it are followed once for each release, at a wake or reload.

*Environment=*_words_ (list)
	Each word is _NAME=value_. Quote one that has blanks: *"NAME=a b"*.

*EnvironmentFile=*_path_ (list)
	A file of _NAME=value_ lines, as in *systemd.exec*(5), read at a wake or reload.
	It overrides *Environment=*. With a leading - it may be missing.

	Nothing expands, and a comment needs a line of its own: *${NAME}* or a
	blank and # in a value stay text, with a warning. A line without = or with
	an invalid name is skipped with a warning. *export* before a name is
	ignored. A quote that is never closed is an error.

*DotEnvFile=*_path_ (list)
	The same for a _.env_ file, which overrides *EnvironmentFile=*. A blank and
	# start a comment. Single quotes keep everything as it is, except that \\'
	before the end of the value is an apostrophe. Double quotes know \\n, \\r,
	\\t, \\", \\\\ and \\$. Both may span lines.

	Outside single quotes, *${NAME}* is the value from an earlier line or file,
	from *Environment=* or from the service, such as *${STATE_DIRECTORY}*. If
	there is none it is empty, with a warning. As in a shell, *${NAME:-word}*
	is _word_ if the value is missing or empty, *${NAME:+word}* is _word_ if it
	is not, and *${NAME:?}* is an error if it is. Without the colon, an empty
	value counts as one. *$NAME* and *$(command)* stay text.

	*lull check* prints the warnings for both kinds of file, and the server
	logs them. They never show a value.

*ReadyPath=*_/path_
	On a reload, the new code must answer this with a *ReadyStatus=* before it
	gets any request. After a 503 it is asked again until *StartTimeoutSec=*.
	If the key is set, every other start also waits for as long as the path
	answers 503; if not, a wake sends the real request at once. A silent
	instance is asked for it too, to tell a hang from a slow page. Default: /.

*ReadyHost=*_host_
	The *Host* with which *ReadyPath=* is asked for. Default: that of the last
	request that the app answered with 2xx, also before a sleep; or localhost.

*ReadyStatus=*_words_
	The statuses that prove new code, such as *200-299 302*. Another status below
	500 counts like a 503 for the first 3s in which the app takes connections, for
	apps that listen before they have their routes. Default: 200-499.

*AlwaysOn=*_boolean_
	Start the app with lull, never stop it for idleness, and start it again
	whenever it exits. lull then stays too. To have both start at boot, enable
	the service unit, as *lull new --always-on* does. Default: no.

*IdleTimeoutSec=*_span_
	Stop the app after this long without work. Requests, downloads,
	WebSockets, event streams and holds are work. Default: that of [Server].

*NapSec=*_span_
	Once the app is idle, page its memory out and keep it alive for this long
	before it is stopped. A request ends the nap. That memory, secrets included,
	goes to the swap device. What a garbage collector brings back is paged out
	again, with writes of up to 2 GiB a day beyond the first 512 MiB.

	It takes swap, cgroup v2, Linux 5.19 and the unit that *lull set --nap*
	writes; without them the app is stopped at once. Not for *Connect=* or
	*Protocol=cgi*. Default: 0.

*StartTimeoutSec=*_span_
	The time until the app must be ready. Default: 60s; with *Connect=* and no
	*Lease=*, 20s.

*DeployTimeoutSec=*_span_
	The time for all of *ExecBuild=*, and again for all of *ExecDeploy=*; then
	the command is stopped, and the deploy fails.
	Default: *StartTimeoutSec=* if that is set, else 15min.

*ResponseTimeoutSec=*_span_
	The time until the head of a response; then the client gets 504. A request
	that waits this long in the queue gets 503. Default: 60s.

*StopTimeoutSec=*_span_
	The time from SIGTERM to SIGKILL, which both go to every process of the
	app, detached ones too. Default: 10s.

*IdleStopTimeoutSec=*_span_
	The patience of an idle stop: it is put off this long for an app that is
	still computing, and the app then has this long from SIGTERM to SIGKILL.
	Default: 5min, or *StopTimeoutSec=* if that differs from its default.

*Instances=*_number_
	How many copies run. The least busy one gets the request. Default: 1.

*Concurrency=*_number_|infinity
	How many requests an instance has at once. The rest queue in order.
	Default: infinity for HTTP and with *Connect=*; 8 for CGI; for FastCGI the
	number of workers, which is *PHP_FCGI_CHILDREN*, fcgiwrap's *-c*, or 1.

*MaxQueue=*_number_
	How many requests may wait for the app. Further ones get 503 with
	*Retry-After*. Default: 1024.

*KeepConnections=*_boolean_
	Reuse connections to the app for GET, HEAD and OPTIONS without a body, which
	can be sent again if the app has just closed
	one. On a Unix socket, lull first sees whether the app reads the connection
	again, and else opens a new one. Default: yes, but no over TCP, where that
	cannot be seen; and no for FastCGI with *Connect=* or *Concurrency=*, as each
	connection pins a worker, and lull must know how many there are.

*KeepPostConnections=*_boolean_
	With *KeepConnections=*, reuse them for all other requests too, if the app
	speaks HTTP on a Unix socket. Such a request is sent again only if the
	kernel proves that the app has not read its head. Say yes only for a server
	that skips a body which its app has not read: Python's *http.server* would
	take that for the next request. Default: yes if *ExecStart=* runs node, npm,
	pnpm, yarn, gunicorn or uvicorn.

*CollectUploads=*_boolean_
	Give an HTTP app a chunked request body only when it is whole, with its
	length, as WSGI needs. With *no*, one that takes over a second is passed on
	in chunks from then. FastCGI and CGI always get whole bodies. Default: yes
	with *Image=*, or if *ExecStart=* names Python or one of its servers.

*Replace=*overlap|stop-first
	With *overlap*, a reload starts the new code beside the old. With
	*stop-first*, for a host with no room for both, the old code stops first
	and requests queue meanwhile. A broken deploy is then still reported, but
	no old code is left to serve. Default: overlap.

*CompileCache=*_boolean_
	Keep the code that PHP, Python, Node 22 and Ruby's bootsnap have compiled
	for the next wake, in _cache_ beside lull's records. For the server and its
	workers, lull sets each of *PHP_INI_SCAN_DIR*, *PYTHONPYCACHEPREFIX*,
	*NODE_COMPILE_CACHE*, *NODE_OPTIONS* and *BOOTSNAP_CACHE_DIR* that has no
	value. Each reload or deploy starts from an empty cache, and a wake drops
	what has changed. A cache holds 256M or 50,000 files, and gives way when
	less than 64M of the disk are free. Default: yes.

A background job keeps its app awake by holding a shared lock on the file that
*$LULL_HOLD* names, as in *flock -s "$LULL_HOLD" job*. An app sees the process
that connected in the fields *X-Peer-Uid*, *X-Peer-Gid* and *X-Peer-Pid*.

# [Job NAME]

A command that runs on a schedule, whether the service is awake or asleep, as
*lull exec* would run it. *lull reload* _SERVICE_ turns the sections into
timers, and *lull job* lists and runs them. _NAME_ is written as an app's.

*OnCalendar=*_event_
	When it runs, as in *systemd.time*(7): *daily*, *03:30*, *Mon \*:0/15*.
	Runs of one job never overlap, and one that was missed while the host was
	off is made up for.

*ExecStart=*_words_
	The command, written as an app's. It has no time limit.

*App=*_NAME_
	The app whose folder and environment it gets. Default: the only one
	without *Connect=*.

# [Route /prefix]

The longest prefix of whole segments wins, once the request's path is decoded
and normalised: _/api_ takes _/api_ and _/api/users_, but not _/apiary_. A path
that no route takes is 404. A route needs *Root=*, *File=*, *App=* or *Deny=yes*,
unless it sets nothing but *Wake=*. A reload
that would leave *lull serve* without any route fails, as the file is most
likely cut short.

*Root=*_path_
	Serve the rest of the path after the prefix from this folder, which must
	exist. With *App=* too, an existing file comes first. Links in _path_
	itself are followed anew, at most 1 s late. Files and folders whose names
	start with a dot are 404, except for _.well-known_.

*App=*_NAME_
	Forward to this app, with the request's target unchanged.

*StripPrefix=*_boolean_
	Forward the path without the prefix. Default: no.

*Index=*_words_ (list)
	The files that stand for a folder, in this order. Default: index.html, and
	with a FastCGI app or php-cgi also index.php.

*Fallback=*_/path_
	The file or script below *Root=* that answers for a path that does not
	exist, such as _/index.html_ or _/index.php_.

*Scripts=*_words_ (list)
	Patterns, as in *glob*(7), for the files that a FastCGI or CGI app runs.
	Their source is never served. A pattern with a slash is matched against
	the path below *Root=*, any other against the file's name. After the
	patterns, _!/folder_ keeps all in that folder from running. Default: \*.php
	with a FastCGI app or php-cgi. If the file has such an app, that is also the
	default of routes that run no script; an empty *Scripts=* lets them serve
	PHP files.

*FollowSymlinks=*_boolean_
	Follow links that lead out of *Root=*. Default: no.

*CacheControl=*_text_
	The value of *Cache-Control* for files. By default none is sent.

*Deny=*_boolean_
	Answer 404, whatever else the route says. That includes a request for which
	*Index=* or *Fallback=* leads here, and one that an app could read as
	leading here, such as _/ADMIN_, _//host/admin_ or _/x\\..\\admin_ for _/admin_.
	Default: no.

*File=*_path_
	Serve this one file for exactly the route's path. Longer paths go to the
	route's *Root=* or *App=*, or are 404.

*Extensions=*_words_ (list)
	Tried in this order for a path that does not exist, or is a folder without
	an index: with _.html_, _/about_ serves _about.html_.

*LinksInto=*_paths_ (list)
	Follow the links that lead out of *Root=* to these paths or below them,
	except to dot files. A relative path starts at *Root=*, so _.._ is the
	project around a _public_ folder. Any other link is logged once.

*FileAccess=*deny|allow _/folder_ [_pattern_ [and|unless _pattern_]...] (list)
	Answer 404 for the files and scripts in this folder of *Root=* and below
	it, or make an exception. The last line that matches decides. The pattern
	is for a file's name: a *glob*(7), or an extended *regex*(7) after _~_, or
	after _~\*_ for any letter case. With _path_ before the _~_, it is for the
	path below _folder_, and with _url_ for the whole path. A line with no
	pattern for the name also holds where there is no file. Unlike *Deny=*, it
	leaves alone an app's pages with similar addresses.

*Htaccess=*deny|ignore
	With *deny*, a folder of *Root=* is 404, at most a second late, if its
	_.htaccess_ may guard something: if it has any line that is not on a short
	list of harmless ones, cannot be read, or is larger than 1 MiB. Two files
	close nothing, and make the service degraded instead: that of a folder
	which a *FileAccess=* line names, and the root's own unless it guards the
	whole root. Other rules in the root's own also fail a reload or deploy. With
	*ignore*, no such file counts, also where Apache serves. Default: deny.

*Header=*_Name_: _value_ (list)
	Set this field on all of the route's responses, in place of the app's or
	lull's. *Set-Cookie* and *Vary* are added instead, and an empty value
	removes the field. One field on each line, up to 16 KiB for a route. The
	fields that frame a response, and *Date*, cannot be set.

*ErrorPage=*_status_ _path_ (list)
	The body, of up to 1 MiB, for a status from 400 to 599 that lull itself
	gives, such as 404 for a missing file or 503 for a failed app. An app's own
	answers stay as they are. If there is no such file, _path_ is looked for
	below *Root=*. A route with *Deny=yes* and neither this key nor *Header=*
	takes both from the route around it.

*Wake=*_boolean_
	With *no*, a request reaches the app only while that runs. While it sleeps
	or naps, the answer is 503 with *Retry-After*. Such a request keeps neither
	the app nor lull awake. Files are served as ever. A server with *Connect=*
	for which lull starts no unit gets every request. A route with no other key leaves the rest to
	the route around it. Default: yes.

	When the app is due to sleep, is replaced or stops with lull, an event stream
	ends and a WebSocket is closed with status 1001. Before a sleep, another
	request is given 5s from its start, or *ResponseTimeoutSec=* if it has a
	body or a method other than GET, HEAD and OPTIONS. Then it gets 503, or its
	answer is cut.

*WaitingPageSec=*_span_|off
	A browser that has waited this long for the route's app to start gets a page
	that says so, with status 503. The page asks for the same address again each
	second, and says if the app has failed. Only a GET that is to fill the
	browser's window gets it; all other requests wait. Default: off.

*WaitingPage=*_file_
	A waiting page of your own, of up to 1M. It needs no script to go on, as
	the response has a *Refresh* field. Default: that of *ErrorPage=503*, else
	lull's. For an app that has failed, only the latter two count.

# LIMITS

The file and up to 256 drop-ins may have 1 MiB together, with 64 apps of 64
instances each, 64 jobs, 4096 routes, and 4096 entries in a list.

# EXAMPLES

A PHP site with a front controller:

```
[App php]
Protocol=fastcgi
ExecStart=php-cgi
Environment=PHP_FCGI_CHILDREN=4

[Route /]
Root=/srv/wiki
App=php
Fallback=/index.php

[Route /data]
Deny=yes
```

A single-page site whose API calls *listen(process.env.PORT)*:

```
[App api]
ExecStart=node server.js
Listen=path
WorkingDirectory=/srv/board/api
EnvironmentFile=-/srv/board/env

[Route /api]
App=api
StripPrefix=yes

[Route /]
Root=/srv/board/dist
Fallback=/index.html
```

# SEE ALSO

*lull*(1), *systemd.syntax*(7)
