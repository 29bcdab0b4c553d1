lull_selinux(8)

# NAME

lull_selinux - the SELinux policy of lull services

# SYNOPSIS

_PREFIX_*/share/lull/selinux/load* [*--install* | *--remove*] [_MODULE_]...

# DESCRIPTION

Each service has a policy module with a domain, file types and booleans of its
own. On a system with SELinux, *lull new* writes the module to
_/etc/lull/selinux_ and loads it, and *lull remove* unloads it.

The module of a service shop is *lull_shop*, called _M_ below. A dash in the
name becomes two underscores, and an underscore is followed by a zero.

*load* builds the modules against the policy of the host, installs them in one
transaction and relabels their files. Without names it takes all of them,
including that of the shipped service *app*. *--remove* undoes this. A socket
that was open before its module was first loaded must be restarted.

# TYPES

_M_*\_t*
	The server, its apps and its listener.

_M_*\_runtime_t*
	The public socket and its folder. The web server's domain *httpd_t* may
	connect to it.

_M_*\_private_t*
	The control socket and the sockets of apps.

_M_*\_conf_t*
	The configuration and the copies of each *--env-file*, which the service may
	read.

_M_*\_content_t*
	The site or the app's code, which it may read and execute.

_M_*\_state_t*
	The state folder and each *--writable* folder, which it may read and write.

_M_*\_exec_t*
	A program linked to liblull that starts in the domain.

_M_*\_build_t*
	The unpacking and *ExecBuild=* of a piped release. It has booleans of its own,
	with *\_build_connect_tcp* and *\_build_execmem* on at first.

_M_*\_build_state_t*
	That release until it is built, and the builds' cache. Only the build may use
	them: it may read, write and execute.

# BOOLEANS

Change them with *setsebool -P*. The sandbox of the unit applies as well.

_M_*\_bind_tcp*
	Listen on TCP ports, and connect to those from 1024 up. On at first for an
	app with *Listen=port*.

_M_*\_connect_tcp*
	Resolve names and connect to TCP ports. On at first with *--network
	outbound*, or *--connect* to a port.

_M_*\_execmem*
	Compile code in memory. On at first for Node, PHP and Java.

A service with *--nap* also has the line *lull_service_naps(*_M_*)* in its module,
which lets it make cgroups and write to them.

# SEE ALSO

*lull*(1), *restorecon*(8), *semanage-fcontext*(8), *setsebool*(8)
