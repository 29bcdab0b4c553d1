threads = dependency('threads')

api_library = static_library('api',
        files(
                'call.c',
                'defer.c',
                'event.c',
                'form.c',
                'handler.c',
                'holds.c',
                'input.c',
                'mailbox.c',
                'pool.c',
                'request.c',
                'respond.c',
                'routes.c',
                'server.c',
        ),
        dependencies: [core.partial_dependency(includes: true, compile_args: true), threads],
        gnu_symbol_visibility: 'hidden',
        pic: true)
api = declare_dependency(link_with: api_library, dependencies: [core, threads])
liblull_needs = [libsystemd, libmicrohttpd, threads]

# As a subproject, lull builds only the kind of library that the parent asks for, and installs only what the
# parent's programs need to run.
standalone = not meson.is_subproject()
wants_static = get_option('default_library') == 'static'

liblull_shared = shared_library('lull',
        link_whole: api_library,
        link_with: core_library,
        link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'lull.map',
        link_depends: 'lull.map',
        dependencies: liblull_needs,
        version: '0.1.0',
        build_by_default: standalone,
        install: standalone or not wants_static)

# Hidden visibility means nothing inside an archive, where a name such as buffer_append would clash with the
# program's own. So the objects are linked into one first, in which such names can be made local.
liblull_merged = custom_target('lull-merged.o',
        input: [api_library, core_library],
        output: 'lull-merged.o',
        command: [
                cc.cmd_array(), '-r', '-nostdlib', '-o', '@OUTPUT@',
                get_option('b_lto') ? '-flto' : [],
                cc.get_id() == 'gcc' ? '-flinker-output=nolto-rel' : [],
                '-Wl,--force-group-allocation',
                '-Wl,--whole-archive', '@INPUT0@', '-Wl,--no-whole-archive', '@INPUT1@',
        ])
liblull_object = custom_target('lull.o',
        input: liblull_merged,
        output: 'lull.o',
        command: [find_program('objcopy'), '--localize-hidden', '@INPUT@', '@OUTPUT@'])
liblull_static = static_library('lull', liblull_object,
        link_language: 'c',
        dependencies: liblull_needs,
        build_by_default: standalone,
        install: standalone)

if standalone
        install_headers('include/lull.h')
        import('pkgconfig').generate(
                name: 'lull',
                description: 'Make a C program an on-demand HTTP service',
                libraries: ['-L${libdir}', '-llull'],
                libraries_private: threads,
                requires_private: [libsystemd, libmicrohttpd])
endif

liblull = declare_dependency(
        link_with: wants_static ? liblull_static : liblull_shared,
        include_directories: 'include',
        dependencies: threads)
meson.override_dependency('lull', liblull)
